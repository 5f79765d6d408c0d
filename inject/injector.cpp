#include "ringfault/inject/injector.hpp"

#include <algorithm>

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
    if (faults_[i].scope != Scope::software || faults_[i].link) continue;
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
    fire(i, work, tensor, hardware ? *occasion : work.step);
  }
}

void Injector::fire(int index, const Work& work, Tensor tensor, std::int64_t occasion) {
  const Fault& fault = faults_[index];
  Pending& pending = pending_[work.holder];
  Firing firing{index, fault.target.elements.count};
  std::int64_t room = fault.log_limit - tallies_[index].listed;
  fault.corruption->apply(
      work.replica.device(), tensor, fault.target.elements, occasion,
      [&](const ElementChange& element) {
        firing.changed += element.changed() ? 1 : 0;
        if (room-- <= 0) return;
        pending.injections.push_back({index, work.step, work.gpu, work.rank, work.audit, element});
      });
  pending.firings.push_back(firing);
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
    for (const Firing& firing : pending.firings) {
      FaultTally& tally = tallies_[firing.fault];
      ++tally.firings;
      tally.elements += firing.elements;
      tally.changed += firing.changed;
      faults_[firing.fault].trigger.spend();
    }
    fresh.insert(fresh.end(), pending.injections.begin(), pending.injections.end());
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
