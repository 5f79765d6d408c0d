#include "ringfault/inject/firing_rule.hpp"

namespace ringfault {

void FiringRule::begin_step(Step step, int ranks) {
  Trigger& trigger = fault_.trigger;
  trigger.reach(step);
  if (fault_.scope == Scope::hardware || is_outside_work(fault_.site)) return;
  // For a race this only counts the step, so that a step that is run again draws anew.
  const auto occasion = trigger.next_occasion(step);
  if (fault_.scope == Scope::race) return race_executions_.assign(ranks, 0);
  // The defect is in the work from its step on, so earlier steps stay sound after a rollback.
  software_occasion_ = step >= trigger.start() ? occasion : std::nullopt;
  if (software_occasion_ && processes_ == Processes::independent) trigger.spend();
}

bool FiringRule::applies(const Execution& execution) const {
  if (fault_.scope == Scope::hardware) return execution.on_faulty_device;
  return fault_.in_every_rank || execution.owner == fault_.rank;
}

std::optional<std::int64_t> FiringRule::fire(const Execution& execution) {
  if (!applies(execution)) return std::nullopt;
  Trigger& trigger = fault_.trigger;
  const bool independent = processes_ == Processes::independent;
  if (fault_.scope == Scope::software) {
    // A step's work gets the same random bits each time.
    return software_occasion_ ? std::optional(execution.step) : std::nullopt;
  }
  if (fault_.scope == Scope::race) {
    const std::int64_t number = race_executions_.at(execution.holder)++;
    // The trigger is spent only after the step, and activation checkpointing comes by twice in it.
    if (!independent && trigger.fires_once() && number > 0) return std::nullopt;
    const auto occasion =
        trigger.race_in(execution.step, execution.holder, number, execution.audit);
    if (occasion && independent) trigger.spend();
    return occasion;
  }
  if (independent && execution.audit && trigger.fires_once()) return std::nullopt;
  // Only the faulty device's thread gets this far, so the trigger needs no lock.
  const auto occasion = trigger.next_occasion(execution.step);
  if (occasion) trigger.spend();
  return occasion;
}

}  // namespace ringfault
