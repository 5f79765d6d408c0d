// The part of CheckedRun that puts its state into a checkpoint, and takes it out again.
#include <algorithm>
#include <cmath>

#include "ringfault/run/checked_run.hpp"

namespace ringfault {

RunState CheckedRun::state_at(Step step) {
  RunState state{
      .identity = RunIdentity::of(config_),
      .initial_state = initial_state_,
      .step = step,
      .learning_rate = step > 0 ? config_.training.optimizer.schedule.learning_rate(step) : 0,

      .past_unknown = result_.past_unknown,
      .steps_run = result_.steps_run,
      .skipped_steps = result_.skipped_steps,
      .rank_steps = result_.rank_steps,
      .counters =
          sum_over_processes(result_.counters, config_.training.cluster, trainer_.transport()),
      .alarms = result_.alarms,
      .recoveries = result_.recoveries,
      .damaged = result_.damaged_checkpoints,
      .losses = losses_at_checkpoint_,
      .faults = injector_.state(trainer_.transport()),
      .recovery = recovery_.state(),
      .histories = monitor_->histories(),
      .suspects = suspects_};
  std::ranges::copy(checkpoints_.damaged(), std::back_inserter(state.damaged));
  for (const CheckConfig& check : config_.checks) state.checks.push_back(check.name);
  return state;
}

std::string CheckedRun::checkpoint_state(Step step) {
  std::vector<std::uint64_t> replicas;
  trainer_.gather(replicas, [](Replica& replica, Rank /*rank*/) {
    return replica.state_fingerprint() + replica.updates;
  });
  RunState state = state_at(step);
  state.replicas_agree = std::ranges::count(replicas, replicas.front()) == std::ssize(replicas);
  if (state.replicas_agree) resumable_ = step;
  return trainer_.transport().leads() ? state.encode() : "";
}

// A full disk must not keep an alarm from those who act on it.
void CheckedRun::try_saving(FunctionRef<void()> action) {
  try {
    if (trainer_.transport().leads()) action();
  } catch (const RunError&) {
    failure_to_save_ = std::current_exception();
  }
}

// The answer takes long, and works a GPU that has just failed. If the job dies in it, the newest
// checkpoints may be corrupted, and nothing else would say so.
void CheckedRun::save_alarm(const StepRecord& record) {
  const Alarm& alarm = record.alarms.back();
  RunState state = state_at(result_.steps);
  state.pending = alarm;
  state.pending_suspects = Machines(config_.training.cluster, options_).of(alarm.nodes, alarm.step);
  if (has_final_state_) state.at_alarm = {result_.final_state, losses_, options_.save_weights};
  try_saving([&] {
    announce_checkpoint(record);
    if (has_final_state_ && options_.save_weights)
      checkpoints_.put_interim_weights(*options_.weights_file);
    checkpoints_.put_interim(state.encode());
  });
}

void CheckedRun::clear_suspects(std::vector<Withdrawal>& withdrawn) {
  for (Withdrawal& withdrawal : withdrawn) {
    std::set<std::string> names;
    std::erase_if(suspects_, [&](const SuspectMachine& suspect) {
      const bool is_cleared = suspect.node == withdrawal.node && suspect.step == withdrawal.step;
      if (is_cleared && !suspect.node_name.empty()) names.insert(suspect.node_name);
      return is_cleared;
    });
    withdrawal.names.assign(names.begin(), names.end());
  }
}

void CheckedRun::save_answer(const Rollback& rollback, bool awaited) {
  std::ranges::copy(Machines(config_.training.cluster, options_).blamed_in(rollback),
                    std::back_inserter(suspects_));
  resumable_ = rollback.resumed_from;
  RunState state = state_at(resumable_);
  if (awaited) state.awaited = rollback;
  // The checks are about to be made anew.
  if (rollback.shrinks()) state.histories.assign(config_.checks.size(), {});
  try_saving([&] { checkpoints_.put_interim(state.encode()); });
  checkpoints_.release_files();
  try_saving([&] {
    checkpoints_.replace_run_state(trainer_, resumable_, state.encode());
    // A run that waits keeps both, in case one is damaged.
    if (!awaited) checkpoints_.put_interim("");
  });
}

void CheckedRun::restore(RunState state) {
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
  injections_told_ = injector_.injections().size();
  recovery_.restore(std::move(state.recovery));
  Placement placement(config_.training.cluster);
  for (const Rollback& rollback : result_.recoveries) rollback.apply_to(placement);
  trainer_.move_to(placement);
  attach_taps();
  monitor_->restore(state.histories);
}

void CheckedRun::restore_final_state(Step step, const RunState::AtAlarm& at_alarm) {
  if (options_.save_weights && !at_alarm.has_weights) return;
  if (options_.weights_file != nullptr) checkpoints_.copy_interim_weights(*options_.weights_file);
  result_.steps = step;
  result_.final_state = at_alarm.state;
  losses_ = at_alarm.losses;
  has_final_state_ = true;
}

void CheckedRun::resume() {
  ResumePoint point = ResumePoint::find(config_, options_, trainer_, checkpoints_);
  const std::optional<Alarm> pending = point.state ? point.state->pending : std::nullopt;
  const auto at_alarm = point.state ? point.state->at_alarm : std::nullopt;
  result_.past_unknown = point.state ? point.state->past_unknown : point.step > 0;
  if (!point.state && point.step > 0) losses_at_checkpoint_[point.step].first = NAN;
  if (point.state) restore(std::move(*point.state));
  selftest_nodes(point.new_nodes, trainer_);
  for (const Node node : point.new_nodes) injector_.retire(node);
  if (point.is_interim || !checkpoints_.steps().empty()) {
    result_.steps = resumable_ = pending ? checkpoints_.load(trainer_, point.step)
                                         : checkpoints_.roll_back(trainer_, point.step);
    result_.resumed_at = result_.steps;
    losses_ = losses_at_checkpoint_[result_.steps];
  }
  if (result_.resumed_at && !pending) {
    recovery_.window().roll_back(result_.steps);
    if (!point.is_interim) prune();
  }
  if (point.is_interim && !pending) {
    checkpoints_.replace_run_state(trainer_, result_.steps, checkpoint_state(result_.steps));
    checkpoints_.put_interim("");
  }
  for (RunObserver* observer : options_.observers) observer->on_resume(result_);
  report_damaged_checkpoints();
  for (const std::string& text : point.notes) note(text);
  if (!pending) return;
  if (point.new_nodes.empty() && recovery_.may_stop(*pending)) {
    if (at_alarm) restore_final_state(point.step, *at_alarm);
    if (!has_final_state_) record_final_state();
  }
  StepRecord record{.step = pending->step,
                    .attempt = std::ssize(result_.recoveries),
                    .completed = false,
                    .alarms = {&*pending, 1},
                    .before_restart = true};
  recover(record, !point.new_nodes.empty());
  tell_observers(record);
}

}  // namespace ringfault
