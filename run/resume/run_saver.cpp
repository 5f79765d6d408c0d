#include "ringfault/run/resume/run_saver.hpp"

#include <algorithm>
#include <set>

#include "ringfault/run/sum_over_processes.hpp"

namespace ringfault {

RunState RunSaver::state_at(Step step) {
  RunState state{
      .identity = RunIdentity::of(config_),
      .initial_state = initial_state_,
      .step = step,
      .learning_rate = step > 0 ? config_.training.optimizer.schedule.learning_rate(step) : 0,

      .past_unknown = progress_.result.past_unknown,
      .steps_run = progress_.result.steps_run,
      .skipped_steps = progress_.result.skipped_steps,
      .rank_steps = progress_.result.rank_steps,
      .counters = sum_over_processes(progress_.result.counters, config_.training.cluster,
                                     trainer_.transport()),
      .alarms = progress_.result.alarms,
      .recoveries = progress_.result.recoveries,
      .damaged = progress_.result.damaged_checkpoints,
      .losses = progress_.losses_at_checkpoint,
      .faults = injector_.state(trainer_.transport()),
      .recovery = recovery_.state(),
      .histories = progress_.monitor->histories(),
      .suspects = suspects_};
  std::ranges::copy(checkpoints_.damaged(), std::back_inserter(state.damaged));
  for (const CheckConfig& check : config_.checks) state.checks.push_back(check.name);
  return state;
}

std::string RunSaver::checkpoint_state(Step step) {
  std::vector<std::uint64_t> replicas;
  trainer_.gather(replicas, [](Replica& replica, Rank /*rank*/) {
    return replica.state_fingerprint() + replica.updates;
  });
  RunState state = state_at(step);
  state.replicas_agree = std::ranges::count(replicas, replicas.front()) == std::ssize(replicas);
  if (state.replicas_agree) progress_.resumable = step;
  return trainer_.transport().leads() ? state.encode() : "";
}

// A full disk must not keep an alarm from those who act on it.
void RunSaver::try_saving(FunctionRef<void()> action) {
  try {
    if (trainer_.transport().leads()) action();
  } catch (const RunError&) {
    failure_to_save_ = std::current_exception();
  }
}

// The answer takes long, and works a GPU that has just failed. If the job dies in it, the newest
// checkpoints may be corrupted, and nothing else would say so.
void RunSaver::save_alarm(const StepRecord& record) {
  const Alarm& alarm = record.alarms.back();
  RunState state = state_at(progress_.result.steps);
  state.pending = alarm;
  state.pending_suspects = Machines(config_.training.cluster, options_).of(alarm.nodes, alarm.step);
  if (progress_.has_final_state)
    state.at_alarm = {progress_.result.final_state, progress_.losses, options_.save_weights};
  try_saving([&] {
    for (RunObserver* observer : options_.observers) observer->before_checkpoint(record);
    if (progress_.has_final_state && options_.save_weights)
      checkpoints_.put_interim_weights(*options_.weights_file);
    checkpoints_.put_interim(state.encode());
  });
}

void RunSaver::clear_suspects(std::vector<Withdrawal>& withdrawn) {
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

void RunSaver::save_answer(const Rollback& rollback, bool awaited) {
  std::ranges::copy(Machines(config_.training.cluster, options_).blamed_in(rollback),
                    std::back_inserter(suspects_));
  progress_.resumable = rollback.resumed_from;
  RunState state = state_at(progress_.resumable);
  if (awaited) state.awaited = rollback;
  // The checks are about to be made anew.
  if (rollback.shrinks()) state.histories.assign(config_.checks.size(), {});
  try_saving([&] { checkpoints_.put_interim(state.encode()); });
  checkpoints_.release_files();
  try_saving([&] {
    checkpoints_.replace_run_state(trainer_, progress_.resumable, state.encode());
    // A run that waits keeps both, in case one is damaged.
    if (!awaited) checkpoints_.put_interim("");
  });
}

void RunSaver::restore(RunState state) {
  progress_.result.steps_run = state.steps_run;
  progress_.result.skipped_steps = state.skipped_steps;
  progress_.result.rank_steps = state.rank_steps;
  if (trainer_.transport().leads()) progress_.result.counters = state.counters;
  progress_.result.alarms = std::move(state.alarms);
  progress_.result.recoveries = std::move(state.recoveries);
  progress_.result.damaged_checkpoints = std::move(state.damaged);
  progress_.losses_at_checkpoint = std::move(state.losses);
  suspects_ = std::move(state.suspects);
  injector_.restore(std::move(state.faults));
  recovery_.restore(std::move(state.recovery));
  Placement placement(config_.training.cluster);
  for (const Rollback& rollback : progress_.result.recoveries) rollback.apply_to(placement);
  trainer_.move_to(placement);
}

void RunSaver::restore_final_state(Step step, const RunState::AtAlarm& at_alarm) {
  if (options_.save_weights && !at_alarm.has_weights) return;
  if (options_.weights_file != nullptr) checkpoints_.copy_interim_weights(*options_.weights_file);
  progress_.result.steps = step;
  progress_.result.final_state = at_alarm.state;
  progress_.losses = at_alarm.losses;
  progress_.has_final_state = true;
}

}  // namespace ringfault
