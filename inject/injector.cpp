#include "ringfault/inject/injector.hpp"

#include <algorithm>

#include "ringfault/train/state/safetensors.hpp"

namespace ringfault {

Injector::Injector(std::vector<Fault> faults, const TrainingPlan& plan)
    : layout_(plan.layout),
      faults_(std::move(faults)),
      links_(faults_, plan.cluster.ranks()),
      software_occasions_(faults_.size()),
      pending_(plan.cluster.ranks()),
      pending_sizes_(plan.cluster.ranks()),
      tallies_(faults_.size()) {}

void Injector::begin_step(Step step) {
  for (std::size_t i = 0; i < faults_.size(); ++i) {
    Trigger& trigger = faults_[i].trigger;
    trigger.reach(step);
    if (faults_[i].scope != Scope::software || faults_[i].target.site >= Site::link) continue;
    const auto occasion = trigger.next_occasion(step);
    // The defect is in the work from its step on, so earlier steps stay sound after a rollback.
    software_occasions_[i] = step >= trigger.start() ? occasion : std::nullopt;
  }
}

void Injector::begin_work(const Work& work) {
  for (const Site site : {Site::weight, Site::optimizer}) {
    strike(work, site, [&](const Target& target) {
      return layout_.parameters[target.tensor].in(work.replica.states[target.state]);
    });
  }
}

void Injector::operation(const Work& work, const OperationLabel& label, const Operation& operation,
                         NextOperation next) {
  next(operation);
  if (label.role == OperationLabel::Role::other) return;
  const bool forward = label.role == OperationLabel::Role::forward_product;
  strike(work, forward ? Site::activation : Site::backward, [&](const Target& target) {
    return target.tensor == label.product ? label.output : Tensor{};
  });
}

void Injector::pass(const Work& work, Tensor gradient, Next next) {
  next();
  strike(work, Site::gradient,
         [&](const Target& target) { return layout_.parameters[target.tensor].in(gradient); });
}

void Injector::all_reduce(Step step, Trainer& trainer, Next next) {
  links_.begin_all_reduce(step, trainer.placement());
  next();
}

void Injector::delivered(Step step, const Message& message) {
  if (faults_.empty()) return;
  Pending& pending = pending_[(message.sender + 1) % pending_.size()];
  links_.delivered(step, message, [&](int fault, const ElementChange* element, std::int64_t bits) {
    // An all-reduce is one firing, however many of its messages are hit.
    auto firing = std::ranges::find(pending.firings, fault, &Firing::fault);
    if (firing == pending.firings.end()) firing = pending.firings.insert(firing, {fault});
    firing->elements += element != nullptr ? 1 : bits;
    firing->changed += element != nullptr && element->changed() ? 1 : bits;
    if (element != nullptr &&
        tallies_[fault].listed + firing->elements <= faults_[fault].log_limit) {
      pending.injections.push_back(
          {fault, step, message.from.gpu, message.sender, false, *element});
    }
  });
}

void Injector::reduced(const Work& work) {
  strike(work, Site::reduced, [&](const Target& target) {
    return layout_.parameters[target.tensor].in(work.replica.gradient);
  });
}

// Only its own GPU's thread gets as far as a hardware fault's trigger, so nothing needs a lock.
void Injector::strike(const Work& work, Site site, FunctionRef<Tensor(const Target&)> locate) {
  for (int i = 0; i < std::ssize(faults_); ++i) {
    Fault& fault = faults_[i];
    const bool hardware = fault.scope == Scope::hardware;
    if (fault.target.site != site) continue;
    if (hardware ? fault.gpu != work.gpu : fault.rank != work.rank) continue;
    const Tensor tensor = locate(fault.target);
    if (tensor.empty()) continue;
    const auto occasion =
        hardware ? fault.trigger.next_occasion(work.step) : software_occasions_[i];
    if (!occasion) continue;
    if (hardware) fault.trigger.spend();
    // A defect gives a step's work the same random bits each time.
    fire({i, work.step, work.gpu, work.rank, work.audit}, work.replica.device(), tensor,
         hardware ? *occasion : work.step, pending_[work.holder]);
  }
}

void Injector::fire(Injection cause, Device& device, Tensor tensor, std::int64_t occasion,
                    Pending& pending) {
  const Fault& fault = faults_[cause.fault];
  Firing firing{cause.fault, fault.target.elements.count};
  std::int64_t room = fault.log_limit - tallies_[cause.fault].listed;
  fault.corruption->apply(device, tensor, fault.target.elements, occasion,
                          [&](const ElementChange& element) {
                            firing.changed += element.changed() ? 1 : 0;
                            cause.element = element;
                            if (room-- > 0) pending.injections.push_back(cause);
                          });
  pending.firings.push_back(firing);
}

void Injector::checkpoint(Step step, Next next) {
  for (int i = 0; i < std::ssize(faults_); ++i) {
    Trigger& trigger = faults_[i].trigger;
    if (faults_[i].target.site != Site::checkpoint) continue;
    const auto occasion = trigger.next_occasion(step);
    if (!occasion) continue;
    trigger.spend();
    on_disk_.emplace_back(i, *occasion);
  }
  next();
}

void Injector::stored(Step step, const File& file) {
  for (const auto& [index, occasion] : on_disk_) {
    const Parameter& parameter = layout_.parameters[faults_[index].target.tensor];
    const safetensors::Header header = safetensors::read_header(file);
    const std::int64_t offset =
        std::ranges::find(header.entries, parameter.name, &safetensors::Entry::name)->offset;
    const auto backend = open_backend(BackendKind::cpu);
    DeviceMemory host(backend->open(Transport::kLeader));
    const Tensor values = host.allocate(DType::f32, parameter.count);
    std::vector<std::byte> bytes(values.bytes());
    file.read(offset, bytes);
    host.device().upload(values, bytes);
    fire({index, step, Transport::kLeader}, host.device(), values, occasion, pending_on_disk_);
    host.device().download(values, bytes);
    file.write(offset, bytes);
  }
}

void Injector::retire(Node node) {
  for (Fault& fault : faults_) {
    if (fault.scope == Scope::hardware && fault.target.site != Site::checkpoint &&
        fault.gpu.node == node)
      fault.trigger.state().retired = true;
  }
}

void Injector::regroup(const Placement& placement) {
  pending_.resize(placement.ranks());
  for (Fault& fault : faults_) {
    if (!fault.link) continue;
    if (fault.scope == Scope::hardware)
      fault.rank = static_cast<Rank>(std::ranges::find(placement.gpus(), fault.gpu) -
                                     placement.gpus().begin());
    if (fault.rank >= placement.ranks()) fault.trigger.state().retired = true;
  }
}

Injector::State Injector::state(Transport& transport) const {
  State state{.tallies = tallies_, .injections = injections_, .ports = ports()};
  for (const Fault& fault : faults_) {
    // Only the process of a fault's GPU counts that GPU's work.
    Trigger::State& trigger = state.triggers.emplace_back(fault.trigger.state());
    transport.broadcast(std::as_writable_bytes(std::span(&trigger, 1)), fault.gpu);
  }
  return state;
}

void Injector::restore(State state) {
  for (std::size_t i = 0; i < faults_.size(); ++i)
    faults_[i].trigger.state() = state.triggers.at(i);
  tallies_ = std::move(state.tallies);
  injections_ = std::move(state.injections);
  links_.restore(std::move(state.ports));
}

void Injector::tally(const Pending& pending, std::vector<Injection>& fresh) {
  for (const Firing& firing : pending.firings) {
    FaultTally& tally = tallies_[firing.fault];
    ++tally.firings;
    tally.elements += firing.elements;
    tally.changed += firing.changed;
    faults_[firing.fault].trigger.spend();
  }
  fresh.insert(fresh.end(), pending.injections.begin(), pending.injections.end());
}

std::span<const Injection> Injector::collect(Trainer& trainer) {
  if (faults_.empty()) return {};
  links_.collect(trainer);
  trainer.gather(pending_sizes_, [&](Replica& /*replica*/, Rank rank) {
    return PendingSize{pending_[rank].firings.size(), pending_[rank].injections.size()};
  });
  std::vector<Injection> fresh;
  for (Rank rank = 0; rank < std::ssize(pending_); ++rank) {
    if (pending_sizes_[rank].firings == 0) continue;
    Pending pending = std::exchange(pending_[rank], {});
    const auto fetch = [&](auto& list, std::size_t size) {
      list.resize(size);
      trainer.transport().broadcast(std::as_writable_bytes(std::span(list)),
                                    trainer.placement().gpus()[rank]);
    };
    fetch(pending.firings, pending_sizes_[rank].firings);
    fetch(pending.injections, pending_sizes_[rank].injections);
    tally(pending, fresh);
  }
  if (!std::exchange(on_disk_, {}).empty()) {
    trainer.transport().broadcast_list(pending_on_disk_.firings, Transport::kLeader);
    trainer.transport().broadcast_list(pending_on_disk_.injections, Transport::kLeader);
    tally(std::exchange(pending_on_disk_, {}), fresh);
  }
  std::stable_partition(fresh.begin(), fresh.end(),
                        [](const Injection& hit) { return !hit.audit; });
  const std::size_t known = injections_.size();
  for (const Injection& injection : fresh) {
    std::int64_t& listed = tallies_[injection.fault].listed;
    if (listed == faults_[injection.fault].log_limit) continue;
    ++listed;
    injections_.push_back(injection);
  }
  return std::span(injections_).subspan(known);
}

}  // namespace ringfault
