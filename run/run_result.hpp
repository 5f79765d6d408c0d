#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/inject/injector.hpp"
#include "ringfault/net/nccl/fault_plugin.hpp"
#include "ringfault/recover/recovery.hpp"
#include "ringfault/run/damage/damage.hpp"
#include "ringfault/run/job_info.hpp"
#include "ringfault/run/symptoms/watched.hpp"
#include "ringfault/run/teardown/teardown_config.hpp"

namespace ringfault {

enum class FaultStatus : std::uint8_t { never_fired, changed_nothing, changed };

FaultStatus status_of(const FaultTally& tally);
std::string name_of(FaultStatus status);

// One key of [expect], with both sides as a scenario would write them.
struct Expectation {
  std::string key;
  std::string expected;
  std::string actual;

  // For a number.
  std::optional<bool> within_bounds;

  bool met() const { return within_bounds.value_or(expected == actual); }
  // "expect.damage is not met: expected none, got benign".
  std::string complaint() const;
};

// A measure that the scenario names. NaN where a run has none.
struct Symptom {
  std::string name;
  double value = 0;
  std::optional<double> control;
};

// What the alarms say of the GPUs.
enum class Hardware : std::uint8_t { unsuspected, blamed, cleared, undecided };

// By the value of Hardware.
const std::vector<std::string>& hardware_names();
const std::string& name_of(Hardware hardware);

struct RunResult {
  JobInfo info;
  std::string device;
  bool exact = true;

  // How far the run got: the scenario's steps, unless it stopped.
  Step steps = 0;
  // With those that a rollback threw away or an alarm ended.
  std::int64_t steps_run = 0;
  std::int64_t skipped_steps = 0;
  // Of all ranks in all steps run, with checks and faults, and without checkpoints.
  DeviceCounters counters;
  // Empty if no step was completed.
  std::optional<double> first_loss, final_loss, seconds_per_step;

  FinalState final_state;
  // Empty where nothing called for the fault-free run, or the verdict could not depend on it.
  std::optional<FinalState> fault_free;
  Damage damage = Damage::none;

  // By fault.
  std::vector<FaultTally> tallies;
  std::vector<Injection> injections;
  std::vector<Port> ports;
  // What the NCCL network plug-in injected in all processes, since the last restart.
  nccl::FaultPluginTally nccl_faults;
  std::vector<Alarm> alarms;
  std::vector<Rollback> recoveries;
  std::optional<Stop> stop;
  std::vector<Expectation> expectations;

  // Steps run, each counted once for every rank that it had.
  std::int64_t rank_steps = 0;
  // The checkpoint that this call went on from.
  std::optional<Step> resumed_at;
  // Its lists may lack what happened before that.
  bool past_unknown = false;
  std::vector<DamagedCheckpoint> damaged_checkpoints;
  // On checkpoints that were not as expected.
  std::vector<std::string> notes;

  std::optional<TeardownResult> teardown;
  Watched watched;
  std::vector<Symptom> symptoms;
  // The same run without its defect, if the scenario has a [control]. It is not judged.
  std::shared_ptr<const RunResult> control;

  // By fault: whether it is a condition, and not the defect. Empty without a control.
  std::vector<bool> kept_by_control;

  bool meets_expectations() const;
  // A cleared one counts only if there is no other. Null without any.
  const Alarm* first_alarm() const;
  // Steps to that alarm from the first injection that the control lacks.
  std::optional<Step> latency() const;
  // Those that were taken out, or have to be.
  std::vector<Node> lost_nodes() const;
  Hardware hardware() const;
};

// One execution of a step, and what followed from it. It points into the run's own state.
struct StepRecord {
  Step step = 0;
  // Rollbacks so far.
  std::int64_t attempt = 0;
  // False if an alarm ended it. Then `readings` is empty.
  bool completed = true;
  double seconds = 0;
  double learning_rate = 0;
  std::span<const Readings> readings;
  std::span<const std::optional<double>> scores;
  std::span<const Injection> injections;
  std::span<const Alarm> alarms;
  const Rollback* rollback = nullptr;
  const Stop* stop = nullptr;
  // The step ran before a restart, and only its alarm is answered now.
  bool before_restart = false;

  // It is no step, and only tells of an alarm in the teardown.
  bool after_training = false;

  // The mean over the ranks.
  double loss() const;
};

class RunObserver {
 public:
  RunObserver() = default;
  RunObserver(const RunObserver&) = delete;
  RunObserver& operator=(const RunObserver&) = delete;
  virtual ~RunObserver() = default;

  virtual void on_step(const StepRecord& record) = 0;
  virtual void on_fault_free_step(Step /*step*/) {}
  // Before the first step of a resumed run, with what it did until then.
  virtual void on_resume(const RunResult& /*so_far*/) {}
  // Ahead of on_step(), if a checkpoint is about to count the step as run.
  virtual void before_checkpoint(const StepRecord& /*record*/) {}
  virtual void on_note(const std::string& /*text*/) {}
};

}  // namespace ringfault
