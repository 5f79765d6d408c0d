#include "ringfault/run/checked_run.hpp"

#include <algorithm>
#include <cmath>

#include "ringfault/core/units.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/train/state/state_file.hpp"

namespace ringfault {
namespace {

Checkpoints open_checkpoints(const RunConfig& config, const Machine& machine,
                             const RunOptions& options) {
  const CheckpointConfig& checkpoints = config.training.checkpoints;
  if (!options.resume) return {checkpoints, options.overwrite, machine.transport.leads()};
  if (!checkpoints.folder) throw InputError(checkpoints.origin + ": --resume needs this folder");
  return {checkpoints, machine.transport};
}

BareDevices bare_devices(Injector& injector, Trainer& trainer) {
  BareDevices devices{.after_step = [&] { injector.collect(trainer); }};
  devices.taps.attach(injector);
  return devices;
}

}  // namespace

CheckedRun::CheckedRun(const RunConfig& config, const Machine& machine, const RunOptions& options)
    : config_(config),
      options_(options),
      checkpoints_(open_checkpoints(config, machine, options)),
      trainer_(config.training, machine),
      injector_(config.faults, config.training),
      recovery_(config.recovery, config.checks, trainer_, checkpoints_,
                bare_devices(injector_, trainer_)),
      saver_(config, options, checkpoints_, trainer_, injector_, recovery_, progress_) {}

void CheckedRun::attach_taps() {
  trainer_.taps() = {};
  injector_.regroup(trainer_.placement());
  trainer_.taps().attach(injector_);
  for (Tap* tap : options_.taps) trainer_.taps().attach(*tap);
  if (can_roll_back()) recovery_.attach_ledger();
  const bool hands_over_a_model = !config_.is_cut_short || options_.save_weights;
  progress_.monitor = std::make_unique<Monitor>(
      config_.checks, trainer_, config_.recovery.enabled ? Flow::end_step : Flow::go_on,
      hands_over_a_model ? config_.training.last_step : 0);
  trainer_.taps().attach(*progress_.monitor);
}

RunResult CheckedRun::run() {
  std::optional<Teardown> teardown;
  if (config_.teardown)
    injector_.hold_graphs_with(
        std::bind_front(&Teardown::hold, &teardown.emplace(*config_.teardown, trainer_)));
  attach_taps();
  if (options_.resume) resume();
  if (checkpoints_.steps().empty()) checkpoint(0);
  while (result_.steps < config_.training.last_step && !result_.stop) {
    StepRecord record = run_step(result_.steps + 1);
    tell_observers(record);
  }
  if (!result_.stop || !progress_.has_final_state) record_final_state();
  if (teardown) tear_down(*teardown);
  if (!result_.past_unknown || !std::isnan(progress_.losses.first.value_or(0)))
    result_.first_loss = progress_.losses.first;
  result_.final_loss = progress_.losses.recent_mean();
  result_.seconds_per_step = seconds_.value();
  result_.tallies = injector_.tallies();
  result_.injections = injector_.injections();
  result_.ports = injector_.ports();
  return std::move(result_);
}

void CheckedRun::tell_observers(StepRecord& record) {
  record.injections = std::span(injector_.injections())
                          .subspan(std::exchange(injections_told_, injector_.injections().size()));
  for (RunObserver* observer : options_.observers) observer->on_step(record);
  report_damaged_checkpoints();
  saver_.rethrow_failure();
  if (record.rollback != nullptr && record.rollback->shrinks()) attach_taps();
}

void CheckedRun::record_final_state() {
  if (options_.save_weights) save_weights(trainer_, options_.weights_file);
  result_.final_state = FinalState::of(trainer_);
  progress_.has_final_state = true;
}

void CheckedRun::tear_down(Teardown& teardown) {
  const auto [record, alarm] = teardown.run(result_.steps);
  result_.teardown = record;
  if (!alarm) return;
  StepRecord event{.step = result_.steps,
                   .completed = false,
                   .alarms = {&result_.alarms.emplace_back(*alarm), 1},
                   .after_training = true};
  tell_observers(event);
}

StepRecord CheckedRun::run_step(Step step) {
  progress_.has_final_state = false;
  const Stopwatch watch;
  StepRecord record{.step = step, .attempt = std::ssize(result_.recoveries)};
  result_.counters.add(trainer_.local_counters(), -1);
  record.completed = trainer_.run_step(step);
  result_.counters.add(trainer_.local_counters());
  record.seconds = watch.elapsed().count();
  record.learning_rate = config_.training.optimizer.schedule.learning_rate(step);
  record.scores = progress_.monitor->scores();
  injector_.collect(trainer_);
  record.alarms = progress_.monitor->alarms();
  ++result_.steps_run;
  result_.rank_steps += trainer_.placement().ranks();
  result_.alarms.insert(result_.alarms.end(), record.alarms.begin(), record.alarms.end());
  if (has_failed_link(record)) return record;
  if (!record.completed) {
    if (recovery_.may_stop(result_.alarms.back())) record_final_state();
    if (config_.training.checkpoints.folder) saver_.save_alarm(record);
    recover(record);
    return record;
  }
  record.readings = trainer_.readings();
  result_.steps = step;
  result_.skipped_steps += trainer_.skipped_update() ? 1 : 0;
  progress_.losses.record(record.loss());
  seconds_.add(record.seconds);
  if (std::ranges::all_of(record.alarms, [](const Alarm& alarm) { return alarm.finding.cleared; }))
    recovery_.window().record_clean(step, *progress_.monitor);
  if (checkpoints_.due(step)) {
    for (RunObserver* observer : options_.observers) observer->before_checkpoint(record);
  }
  checkpoint(step);
  return record;
}

// NCCL ends the job when a connection runs out of retries.
bool CheckedRun::has_failed_link(StepRecord& record) {
  for (const Port& port : injector_.ports()) {
    if (port.counters.failures == 0) continue;
    record.completed = false;
    record.stop = &result_.stop.emplace(
        Stop{record.step, Stop::Cause::link_failed,
             "the link from rank " + std::to_string(port.rank) + " ran out of retries"});
    return true;
  }
  return false;
}

void CheckedRun::recover(StepRecord& record, bool replaced) {
  const Alarm& alarm = result_.alarms.back();
  record.alarms = std::span(result_.alarms).last(record.alarms.size());
  const bool has_folder = config_.training.checkpoints.folder.has_value();
  if (has_folder) checkpoints_.hold_files();
  // With a checkpoint of the state before the step, only that step is done again.
  if (!record.before_restart && recovery_.disputes_one_step(alarm) &&
      !progress_.monitor->saw_update() && !checkpoints_.has(alarm.step - 1) &&
      vote_on_state(trainer_).unanimous())
    save_checkpoint(alarm.step - 1);
  auto answer = recovery_.answer(result_.alarms, replaced);
  std::visit([&](auto& either) { saver_.clear_suspects(either.given_back); }, answer);
  if (auto* rollback = std::get_if<Rollback>(&answer)) {
    record.rollback = &result_.recoveries.emplace_back(std::move(*rollback));
    result_.steps = record.rollback->resumed_from;
    progress_.losses = progress_.losses_at_checkpoint[result_.steps];
    if (has_folder) saver_.save_answer(*record.rollback, false);
    return;
  }
  const Stop& stop = result_.stop.emplace(std::get<Stop>(std::move(answer)));
  record.stop = &stop;
  if (stop.prepared) {
    saver_.save_answer(*stop.prepared, true);
  } else if (has_folder) {
    checkpoints_.put_interim("");
  }
}

void CheckedRun::checkpoint(Step step) {
  const bool has_folder = config_.training.checkpoints.folder.has_value();
  const bool is_checked =
      std::ranges::count(config_.checks, kCheckpointCheck, &CheckConfig::name) > 0;
  if (!checkpoints_.due(step) || !(can_roll_back() || has_folder || is_checked)) return;
  save_checkpoint(step);
}

void CheckedRun::save_checkpoint(Step step) {
  const bool has_folder = config_.training.checkpoints.folder.has_value();
  // An update can make a NaN after the step's checks, and no rollback to it could ever succeed.
  if (can_roll_back() && step > 0 && !state_is_finite(trainer_)) return;
  progress_.losses_at_checkpoint[step] = progress_.losses;
  if (!has_folder) progress_.resumable = step;
  checkpoints_.save(trainer_, step,
                    [&] { return has_folder ? saver_.checkpoint_state(step) : ""; });
  injector_.collect(trainer_);
  prune();
}

void CheckedRun::prune() {
  if (can_roll_back()) {
    recovery_.prune(progress_.resumable);
  } else {
    checkpoints_.prune({progress_.resumable});
  }
  std::erase_if(progress_.losses_at_checkpoint,
                [&](const auto& entry) { return !checkpoints_.has(entry.first); });
}

void CheckedRun::report_damaged_checkpoints() {
  for (const DamagedCheckpoint& damaged : checkpoints_.take_damaged()) {
    result_.damaged_checkpoints.push_back(damaged);
    note(damaged.reason + (damaged.step == 0 ? "; it is damaged, and was made again"
                                             : "; it is damaged, and an older checkpoint is used"));
  }
}

void CheckedRun::note(const std::string& text) {
  result_.notes.push_back(text);
  for (RunObserver* observer : options_.observers) observer->on_note(text);
}

void CheckedRun::resume() {
  ResumePoint point = ResumePoint::find(config_, options_, trainer_, checkpoints_);
  const std::optional<Alarm> pending = point.state ? point.state->pending : std::nullopt;
  const auto at_alarm = point.state ? point.state->at_alarm : std::nullopt;
  result_.past_unknown = point.state ? point.state->past_unknown : point.step > 0;
  if (!point.state && point.step > 0) progress_.losses_at_checkpoint[point.step].first = NAN;
  if (point.state) {
    saver_.restore(*point.state);
    injections_told_ = injector_.injections().size();
    attach_taps();
    progress_.monitor->restore(point.state->histories);
  }
  selftest_nodes(point.new_nodes, trainer_);
  for (const Node node : point.new_nodes) injector_.retire(node);
  if (point.is_interim || !checkpoints_.steps().empty()) {
    result_.steps = progress_.resumable = pending ? checkpoints_.load(trainer_, point.step)
                                                  : checkpoints_.roll_back(trainer_, point.step);
    result_.resumed_at = result_.steps;
    progress_.losses = progress_.losses_at_checkpoint[result_.steps];
  }
  if (result_.resumed_at && !pending) {
    recovery_.window().roll_back(result_.steps);
    if (!point.is_interim) prune();
  }
  if (point.is_interim && !pending) {
    checkpoints_.replace_run_state(trainer_, result_.steps, saver_.checkpoint_state(result_.steps));
    checkpoints_.put_interim("");
  }
  for (RunObserver* observer : options_.observers) observer->on_resume(result_);
  report_damaged_checkpoints();
  for (const std::string& text : point.notes) note(text);
  if (!pending) return;
  if (point.new_nodes.empty() && recovery_.may_stop(*pending)) {
    if (at_alarm) saver_.restore_final_state(point.step, *at_alarm);
    if (!progress_.has_final_state) record_final_state();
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
