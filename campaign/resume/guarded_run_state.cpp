// The part of GuardedRun that puts its state into a checkpoint, and takes it out again.
#include <algorithm>

#include "ringfault/campaign/guarded_run.hpp"

namespace ringfault {

std::string GuardedRun::state_at(Step step, std::optional<Rollback> awaited) {
  std::vector<std::uint64_t> replicas;
  trainer_.gather(replicas, [](Replica& replica, Rank /*rank*/) {
    return replica.state_fingerprint() + replica.updates;
  });
  RunState state{
      .identity = RunIdentity::of(plan_),
      .learning_rate = step > 0 ? plan_.training.optimizer.schedule.learning_rate(step) : 0,
      .replicas_agree = std::ranges::count(replicas, replicas.front()) == std::ssize(replicas),
      .past_unknown = result_.past_unknown,
      .steps_run = result_.steps_run,
      .skipped_steps = result_.skipped_steps,
      .rank_steps = result_.rank_steps,
      .counters =
          sum_over_processes(result_.counters, plan_.training.cluster, trainer_.transport()),
      .alarms = result_.alarms,
      .recoveries = result_.recoveries,
      .damaged = result_.damaged_checkpoints,
      .losses = losses_at_checkpoint_,
      .faults = injector_.state(trainer_.transport()),
      .recovery = recovery_.state(),
      .histories = monitor_->histories(),
      .suspects = suspects_,
      .awaited = std::move(awaited)};
  // The checks are about to be made anew.
  if (!state.recoveries.empty() && state.recoveries.back().shrinks() &&
      state.recoveries.back().resumed_from == step)
    state.histories.assign(plan_.checks.size(), {});
  std::ranges::copy(checkpoints_.damaged(), std::back_inserter(state.damaged));
  for (const CheckPlan& check : plan_.checks) state.checks.push_back(check.name);
  if (state.replicas_agree) resumable_ = step;
  return trainer_.transport().leads() ? state.encode() : "";
}

void GuardedRun::restore(RunState state) {
  result_.steps_run = state.steps_run;
  result_.skipped_steps = state.skipped_steps;
  result_.rank_steps = state.rank_steps;
  if (trainer_.transport().leads()) result_.counters = state.counters;
  result_.alarms = std::move(state.alarms);
  result_.recoveries = std::move(state.recoveries);
  result_.damaged_checkpoints = std::move(state.damaged);
  losses_at_checkpoint_ = std::move(state.losses);
  suspects_ = std::move(state.suspects);
  injector_.restore(std::move(state.faults));
  recovery_.restore(std::move(state.recovery));
  Placement placement(plan_.training.cluster);
  for (const Rollback& rollback : result_.recoveries) rollback.apply_to(placement);
  trainer_.move_to(placement);
  attach_taps();
  monitor_->restore(state.histories);
}

void GuardedRun::resume() {
  ResumePoint point = ResumePoint::find(plan_, options_, trainer_, checkpoints_);
  result_.past_unknown = point.state ? point.state->past_unknown : point.step > 0;
  if (point.state) restore(std::move(*point.state));
  selftest_nodes(point.new_nodes, trainer_);
  for (const Node node : point.new_nodes) injector_.retire(node);
  if (!checkpoints_.steps().empty()) {
    result_.steps = resumable_ = checkpoints_.roll_back(trainer_, point.step);
    result_.resumed_at = result_.steps;
    losses_ = losses_at_checkpoint_[result_.steps];
    prune();
  }
  for (RunObserver* observer : options_.observers) observer->on_resume(result_);
  report_damaged_checkpoints();
  for (const std::string& text : point.notes) note(text);
}

}  // namespace ringfault
