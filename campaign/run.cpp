#include "ringfault/campaign/run.hpp"

#include <algorithm>
#include <array>

#include "ringfault/core/statistics.hpp"
#include "ringfault/core/units.hpp"
#include "ringfault/train/state/state_file.hpp"

namespace ringfault {
namespace {

// The losses of the steps up to one point of the run.
class LossHistory {
 public:
  void record(double loss) {
    if (steps_ == 0) first_ = loss;
    recent_[steps_++ % kWindow] = loss;
  }

  std::optional<double> first() const { return first_; }

  std::optional<double> recent_mean() const {
    if (steps_ == 0) return std::nullopt;
    const Step count = std::min(steps_, kWindow);
    double total = 0;
    for (Step i = steps_ - count; i < steps_; ++i) total += recent_[i % kWindow];
    return total / static_cast<double>(count);
  }

 private:
  static constexpr Step kWindow = 10;
  Step steps_ = 0;
  std::optional<double> first_;
  std::array<double, kWindow> recent_{};
};

// The run itself: training with the injector next to the devices and the checks around both.
class GuardedRun {
 public:
  GuardedRun(const RunPlan& plan, const Machine& machine, const RunOptions& options)
      : plan_(plan),
        options_(options),
        checkpoints_(plan.training.checkpoints, options.overwrite, machine.transport.leads()),
        trainer_(plan.training, machine),
        injector_(plan.faults, plan.training),
        recovery_(plan.recovery, plan.checks, trainer_, checkpoints_) {}

  RunResult run() {
    trainer_.taps().attach(injector_);
    for (Tap* tap : options_.taps) trainer_.taps().attach(*tap);
    Monitor monitor(plan_.checks, trainer_, plan_.recovery.enabled ? Flow::end_step : Flow::go_on);
    trainer_.taps().attach(monitor);
    checkpoint(0);
    while (result_.steps < plan_.training.last_step && !result_.stop) {
      const StepRecord record = run_step(result_.steps + 1, monitor);
      for (RunObserver* observer : options_.observers) observer->on_step(record);
    }
    if (options_.save_weights) save_weights(trainer_, options_.weights_file);
    result_.first_loss = losses_.first();
    result_.final_loss = losses_.recent_mean();
    result_.seconds_per_step = seconds_.value();
    result_.final_state = FinalState::of(trainer_);
    result_.tallies = injector_.tallies();
    result_.injections = injector_.injections();
    result_.ports = injector_.ports();
    return std::move(result_);
  }

 private:
  StepRecord run_step(Step step, const Monitor& monitor) {
    const Stopwatch watch;
    StepRecord record{.step = step, .attempt = std::ssize(result_.recoveries)};
    result_.counters.add(trainer_.local_counters(), -1);
    record.completed = trainer_.run_step(step);
    result_.counters.add(trainer_.local_counters());
    record.seconds = watch.elapsed().count();
    record.learning_rate = plan_.training.optimizer.schedule.learning_rate(step);
    record.scores = monitor.scores();
    record.injections = injector_.collect(trainer_);
    record.alarms = monitor.alarms();
    ++result_.steps_run;
    result_.alarms.insert(result_.alarms.end(), record.alarms.begin(), record.alarms.end());
    if (has_failed_link(record)) return record;
    if (!record.completed) {
      recover(record);
      return record;
    }
    record.readings = trainer_.readings();
    result_.steps = step;
    result_.skipped_steps += trainer_.skipped_update() ? 1 : 0;
    losses_.record(record.loss());
    seconds_.add(record.seconds);
    if (std::ranges::all_of(record.alarms,
                            [](const Alarm& alarm) { return alarm.finding.cleared; }))
      recovery_.window().record_clean(step, monitor);
    checkpoint(step);
    return record;
  }

  // NCCL ends the job when a connection runs out of retries.
  bool has_failed_link(StepRecord& record) {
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

  void recover(StepRecord& record) {
    auto answer = recovery_.answer(record.alarms.back());
    if (auto* rollback = std::get_if<Rollback>(&answer)) {
      record.rollback = &result_.recoveries.emplace_back(std::move(*rollback));
      result_.steps = record.rollback->resumed_from;
      losses_ = losses_at_checkpoint_.at(result_.steps);
    } else {
      record.stop = &result_.stop.emplace(std::get<Stop>(std::move(answer)));
    }
  }

  void checkpoint(Step step) {
    const bool can_roll_back = plan_.recovery.enabled && !plan_.checks.empty();
    if (!checkpoints_.due(step) || !(can_roll_back || plan_.training.checkpoints.folder)) return;
    // An update can make a NaN after the step's checks, and no rollback to it could ever succeed.
    if (can_roll_back && step > 0 && !state_is_finite(trainer_)) return;
    checkpoints_.save(trainer_, step);
    checkpoints_.prune(can_roll_back ? recovery_.window().last_clean() : std::vector<Step>());
    losses_at_checkpoint_[step] = losses_;
    std::erase_if(losses_at_checkpoint_,
                  [&](const auto& entry) { return !checkpoints_.has(entry.first); });
  }

  const RunPlan& plan_;
  const RunOptions& options_;
  Checkpoints checkpoints_;
  Trainer trainer_;
  Injector injector_;
  Recovery recovery_;
  LossHistory losses_;
  std::map<Step, LossHistory> losses_at_checkpoint_;
  StreamMedian seconds_;
  RunResult result_;
};

FinalState run_fault_free(const TrainingPlan& plan, const Machine& machine,
                          const RunOptions& options, const std::vector<Rollback>& recoveries) {
  // A node that was blamed may really be bad, so it has no part in the reference either.
  Placement placement(plan.cluster);
  for (const Rollback& rollback : recoveries) {
    for (const Node node : rollback.nodes) placement.replace(node);
  }
  Trainer trainer(plan, machine, placement);
  for (Step step = 1; step <= plan.last_step; ++step) {
    trainer.run_step(step);
    for (RunObserver* observer : options.observers) observer->on_fault_free_step(step);
  }
  return FinalState::of(trainer);
}

// Each process has counted its own replicas, of which it may since have been relieved.
DeviceCounters sum_over_processes(const DeviceCounters& own, ClusterShape cluster,
                                  Transport& transport) {
  std::vector<Gpu> gpus(cluster.gpus());
  for (int i = 0; i < cluster.gpus(); ++i) gpus[i] = cluster.first_gpu_of(i);
  std::vector<DeviceCounters> rows(gpus.size());
  const auto hosted = [&](Gpu gpu) { return transport.hosts(gpu); };
  rows[std::find_if(gpus.begin(), gpus.end(), hosted) - gpus.begin()] = own;
  transport.share(std::as_writable_bytes(std::span(rows)), gpus);
  DeviceCounters total;
  for (const DeviceCounters& row : rows) total.add(row);
  return total;
}

// Otherwise this was the fault-free run. An alarm counts too, since the hardware may really be bad.
bool was_disturbed(const RunResult& result) {
  return !result.alarms.empty() ||
         std::any_of(result.tallies.begin(), result.tallies.end(),
                     [](const FaultTally& tally) { return tally.changed > 0; });
}

}  // namespace

RunResult run_unjudged(const RunPlan& plan, const Machine& machine, const RunOptions& options) {
  return GuardedRun(plan, machine, options).run();
}

RunResult run(const RunPlan& plan, const Machine& machine, const RunOptions& options) {
  Trainer::check_memory(plan.training, machine);
  RunResult result = run_unjudged(plan, machine, options);
  result.counters = sum_over_processes(result.counters, plan.training.cluster, machine.transport);
  result.device = machine.backend.name();
  result.exact = machine.backend.exact() && machine.transport.exact();
  if (result.stop || !result.final_state.finite) {
    result.damage = Damage::fatal;
  } else if (was_disturbed(result)) {
    result.fault_free = run_fault_free(plan.training, machine, options, result.recoveries);
    result.damage = judge_damage(result.final_state, *result.fault_free, plan.damage_tolerance);
  }
  result.expectations = plan.expect.compare(result);
  return result;
}

}  // namespace ringfault
