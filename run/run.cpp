#include "ringfault/run/run.hpp"

#include <algorithm>
#include <map>

#include "ringfault/run/checked_run.hpp"
#include "ringfault/run/damage/rounding.hpp"
#include "ringfault/run/sum_over_processes.hpp"
#include "ringfault/run/symptoms/watcher.hpp"

namespace ringfault {
namespace {

FinalState run_fault_free(const TrainingConfig& config, const Machine& machine,
                          const RunOptions& options, const std::vector<Rollback>& recoveries,
                          Injector* other_rounding = nullptr) {
  // A node that was blamed may really be bad, so it has no part in the reference either.
  Placement placement(config.cluster);
  std::vector<Node> left_out;
  for (const Rollback& rollback : recoveries) {
    Rollback replacements = rollback;
    replacements.nodes.resize(rollback.spares.size());
    replacements.apply_to(placement);
    left_out.insert(left_out.end(), rollback.nodes.begin() + std::ssize(rollback.spares),
                    rollback.nodes.end());
  }
  placement.double_up(left_out);
  Trainer trainer(config, machine, placement);
  if (other_rounding != nullptr) trainer.taps().attach(*other_rounding);
  for (Step step = 1; step <= config.last_step; ++step) {
    trainer.run_step(step);
    if (other_rounding != nullptr) other_rounding->collect(trainer);
    for (RunObserver* observer : options.observers) observer->on_fault_free_step(step);
  }
  return FinalState::of(trainer);
}

bool is_rounding_noise(const RunConfig& config, const Machine& machine, const RunOptions& options,
                       const RunResult& result, double fault_free_loss) {
  const TrainingConfig& training = config.training;
  Step first = config.faults.empty() ? 1 : training.last_step;
  for (const Fault& fault : config.faults) first = std::min(first, fault.trigger.start());
  return RoundingNoise().explains(
      result.final_state.held_out_loss, fault_free_loss, [&](int number) {
        Document document = Document::parse(
            "faults = [" + RoundingNoise::fault_of_rerun(number, first, training.cluster.ranks()) +
            "]");
        Injector injector(read_faults(document.root(), training), training);
        return run_fault_free(training, machine, options, result.recoveries, &injector)
            .held_out_loss;
      });
}

// Otherwise this was the fault-free run. An alarm counts too, since the hardware may really be bad.
bool was_disturbed(const RunResult& result) {
  // The plug-in's tally does not outlive a restart.
  const bool by_plugin = result.nccl_faults.changed > 0 ||
                         (result.nccl_faults.processes > 0 && result.resumed_at.value_or(0) > 0);
  return by_plugin || !result.alarms.empty() || result.past_unknown ||
         std::any_of(result.tallies.begin(), result.tallies.end(),
                     [](const FaultTally& tally) { return tally.changed > 0; });
}

// To the run's observers, the control is one more run without the fault.
class ControlObserver final : public RunObserver {
 public:
  explicit ControlObserver(const RunOptions& options) : options_(options) {}

  void on_step(const StepRecord& record) override {
    for (RunObserver* observer : options_.observers) observer->on_fault_free_step(record.step);
  }

 private:
  const RunOptions& options_;
};

RunResult run_measured(const RunConfig& config, const Machine& machine, RunOptions options) {
  Watcher watcher;
  if (config.expect.needs_watcher()) options.taps.push_back(&watcher);
  RunResult result = run_unjudged(config, machine, options);
  result.counters = sum_over_processes(result.counters, config.training.cluster, machine.transport);
  // After a restart it has seen only a part.
  if (config.expect.needs_watcher() && result.resumed_at.value_or(0) == 0)
    result.watched = watcher.result(machine.transport);
  return result;
}

// What a scenario expects shows nothing about a fault that never fired.
void expect_firings(const RunConfig& config, RunResult& result) {
  if (result.expectations.empty() || result.past_unknown) return;
  std::map<std::int64_t, std::int64_t> firings;
  for (std::size_t i = 0; i < result.tallies.size(); ++i)
    firings[config.faults[i].entry] += result.tallies[i].firings;
  for (const auto& [entry, count] : firings) {
    if (count == 0)
      result.expectations.push_back({"faults." + std::to_string(entry), "a firing", "none"});
  }
}

}  // namespace

RunResult run_unjudged(const RunConfig& config, const Machine& machine, const RunOptions& options) {
  return CheckedRun(config, machine, options).run();
}

const char* ran_on(const RunConfig& config, const RunResult& result) {
  const bool real =
      result.teardown ? result.device == "cuda" && result.teardown->communicator.starts_with("NCCL")
                      : config.report && config.report->real;
  return real ? "real" : "model";
}

RunResult run(const RunConfig& config, const Machine& machine, const RunOptions& options) {
  Trainer::check_memory(config.training, machine);
  RunResult result = run_measured(config, machine, options);
  // The plug-in must leave the fault-free run and the control alone.
  result.nccl_faults = sum_over_processes(nccl::fault_plugin_tally(/*end=*/true),
                                          config.training.cluster, machine.transport);
  result.device = machine.backend.name();
  result.exact = machine.backend.exact() && machine.transport.exact() &&
                 std::ranges::none_of(result.recoveries, &Rollback::shrinks);
  if (result.stop || !result.final_state.finite) {
    result.damage = Damage::fatal;
  } else if (was_disturbed(result)) {
    result.fault_free = run_fault_free(config.training, machine, options, result.recoveries);
    result.damage = judge_damage(result.final_state, *result.fault_free, config.damage_tolerance);
    if (result.damage == Damage::harmful &&
        is_rounding_noise(config, machine, options, result, result.fault_free->held_out_loss))
      result.damage = Damage::benign;
  }
  if (config.control_keeps) {
    for (const Fault& fault : config.faults)
      result.kept_by_control.push_back(std::ranges::count(*config.control_keeps, fault.entry) > 0);
    ControlObserver observer(options);
    result.control = std::make_shared<RunResult>(
        run_measured(config.control(), machine, {.observers = {&observer}}));
  }
  result.expectations = config.expect.compare(result);
  expect_firings(config, result);
  result.symptoms = config.expect.symptoms(result);
  return result;
}

}  // namespace ringfault
