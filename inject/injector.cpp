#include "ringfault/inject/injector.hpp"

#include <algorithm>

#include "ringfault/train/state/safetensors.hpp"

namespace ringfault {

Injector::Injector(std::vector<Fault> faults, const TrainingConfig& config)
    : config_(config),
      faults_(std::move(faults)),
      has_defects_(std::ranges::any_of(faults_, [](const Fault& f) { return bool(f.defect); })),
      links_(faults_, config.cluster.ranks()),
      software_occasions_(faults_.size()),
      race_executions_(faults_.size()),
      pending_(config.cluster.ranks()),
      defects_(config.cluster.ranks()),
      pending_sizes_(config.cluster.ranks()),
      tallies_(faults_.size()) {}

void Injector::begin_step(Step step) {
  for (std::size_t i = 0; i < faults_.size(); ++i) {
    Trigger& trigger = faults_[i].trigger;
    trigger.reach(step);
    const Site site = faults_[i].target.site;
    if (faults_[i].scope == Scope::hardware || site == Site::link || site == Site::checkpoint)
      continue;
    const auto occasion = trigger.next_occasion(step);
    if (faults_[i].scope == Scope::race) {
      race_executions_[i].assign(pending_.size(), 0);
      continue;
    }
    // The defect is in the work from its step on, so earlier steps stay sound after a rollback.
    software_occasions_[i] = step >= trigger.start() ? occasion : std::nullopt;
  }
}

void Injector::begin_work(const Work& work) {
  const auto locate = [&](const Target& target) {
    return target.in(work.replica.states[target.state]);
  };
  for (const Site site : {Site::weight, Site::optimizer}) {
    before_site(work, site, locate);
    after_site(work, site, locate);
  }
}

void Injector::operation(const Work& work, const OperationLabel& label, const Operation& operation,
                         NextOperation next) {
  const auto* update = std::get_if<op::Update>(&operation);
  if (update != nullptr && has_defects_) return run_update(0, work, *update, next);
  if (label.role == OperationLabel::Role::other) return next(operation);
  const Site site =
      label.role == OperationLabel::Role::forward_product ? Site::activation : Site::backward;
  const auto locate = [&](const Target& target) {
    return target.tensor == label.product ? label.output : Tensor{};
  };
  before_site(work, site, locate);
  next(operation);
  after_site(work, site, locate);
}

void Injector::pass(const Work& work, Tensor gradient, Next next) {
  const auto locate = [&](const Target& target) { return target.in(gradient); };
  before_site(work, Site::gradient, locate);
  next();
  after_site(work, Site::gradient, locate);
}

void Injector::all_reduce(Step step, Trainer& trainer, Next next) {
  links_.begin_all_reduce(step, trainer.placement());
  bool concerned = false;
  for (std::size_t i = 0; i < faults_.size(); ++i) {
    const Fault& fault = faults_[i];
    const auto occasion = software_occasions_[i];
    concerned = concerned || fault.defect || fault.target.site == Site::bucket;
    if (fault.defect && occasion)
      fault.defect->arrange(trainer.ring(), trainer.placement().ranks(), *occasion);
  }
  if (!concerned) return next();
  trainer.for_each_replica([&](Replica& replica, Rank rank) {
    const Work work = trainer.work_on(rank, step);
    const auto locate = [&](const Target& target) { return target.in(replica.gradient); };
    before_site(work, Site::bucket, locate);
    after_site(work, Site::bucket, locate);
    for (const Site site : {Site::reduced, Site::teardown}) before_site(work, site, locate);
  });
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
  for (const Site site : {Site::reduced, Site::teardown})
    after_site(work, site, [&](const Target& target) { return target.in(work.replica.gradient); });
}

void Injector::update(const Work& work, Next next) {
  const auto locate = [&](const Target& target) { return target.in(work.replica.weights()); };
  for (const Site site : {Site::clip, Site::rows, Site::update}) before_site(work, site, locate);
  next();
  for (const Site site : {Site::clip, Site::rows, Site::update}) after_site(work, site, locate);
}

void Injector::checkpoint(Step step, Next next) {
  for (int i = 0; i < std::ssize(faults_); ++i) {
    Trigger& trigger = faults_[i].trigger;
    if (faults_[i].target.site != Site::checkpoint || faults_[i].strikes_nothing()) continue;
    const auto occasion = trigger.next_occasion(step);
    if (occasion) trigger.spend();
    if (occasion || faults_[i].defect) on_disk_.emplace_back(i, occasion);
  }
  next();
}

void Injector::stored(Step step, const File& file) {
  for (const auto& [index, occasion] : on_disk_) {
    const Fault& fault = faults_[index];
    const safetensors::Header header = safetensors::read_header(file);
    const auto offset_of = [&](const Target& target) {
      return std::ranges::find(header.entries, target.name, &safetensors::Entry::name)->offset;
    };
    const auto backend = open_backend(BackendKind::cpu);
    DeviceMemory host(backend->open(Transport::kLeader));
    std::map<int, Tensor> copies;
    std::vector<std::byte> bytes;
    for (const Target& target : fault.targets()) {
      const Tensor copy = copies[target.tensor] = host.allocate(DType::f32, target.size);
      bytes.resize(copy.bytes());
      file.read(offset_of(target), bytes);
      host.device().upload(copy, bytes);
    }
    const auto locate = [&](const Target& target) { return copies.at(target.tensor); };
    const SiteContext context{
        {index, step, Transport::kLeader}, host.device(), nullptr, 0, locate, pending_on_disk_};
    if (occasion) pending_on_disk_.firings.push_back({index});
    if (fault.defect) {
      defects_on_disk_[index].fires = occasion.has_value();
      call(context, defects_on_disk_[index],
           [&](const DefectCall& it) { fault.defect->after(it); });
    } else {
      corrupt(context, occasion.value_or(0));
    }
    for (const Target& target : fault.targets()) {
      bytes.resize(locate(target).bytes());
      host.device().download(locate(target), bytes);
      file.write(offset_of(target), bytes);
    }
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
  defects_.resize(placement.ranks());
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
