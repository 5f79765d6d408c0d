#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "ringfault/core/ids.hpp"
#include "ringfault/recover/policy/recovery_config.hpp"

// The job that is planned. The forecast and the Monte Carlo share this and nothing else.
// docs/planning.md has its rules. All times are in seconds.
namespace ringfault::plan {

struct CheckModel {
  std::string name;
  // Of one run.
  double seconds = 0;
  // The chance that one run raises a false alarm, on any GPU of the job.
  double false_alarm = 0;
  // A false alarm then costs one replayed step. Otherwise it costs a rollback.
  bool clears = false;
  // It sees what an earlier step left behind, and not only its own step.
  bool lasting = false;
  // The bad GPU can also give itself away in its audit of another's work.
  bool audits = false;
  // The interval of a default check, which a plan may not drop; 0 for any other check.
  Step usual_every = 0;
  // Nothing is known of its false alarms, so a plan may not choose it.
  bool barred = false;
};

// A silent fault begins with the first step that it corrupts.
struct FaultKind {
  double share = 1;
  // That it fires in each later step; 0 for one that fires once.
  double probability = 0;
  // By check: the chance that a run which meets the fault raises an alarm.
  std::vector<double> sight;
};

using Window = RecoveryConfig::Window;

struct JobModel {
  static constexpr Step kMostKept = 500;

  int gpus = 1;
  Step steps = 1;
  double step = 1, checkpoint = 0, restart = 0;
  // Of a checkpoint that is to be replayed from.
  double load = 0;
  // Of the whole job: in each second, and in each second of a step or a check.
  double fail_stop_rate = 0, silent_rate = 0;
  std::vector<CheckModel> checks;
  std::vector<FaultKind> kinds;
  Window window = Window::ledger;
  Step keep_checkpoints = 25;
  // The ledger's walk ends once the risk of an earlier firing is under this.
  double risk_limit = 0.01;
  // What a fault that leaves corruption in the result costs, as a share of useful_seconds().
  double escape_cost = 0.5;

  double useful_seconds() const { return static_cast<double>(steps) * step; }
};

// In steps.
struct Intervals {
  static constexpr Step kNever = 0;

  Step checkpoint = 1;
  // By check.
  std::vector<Step> checks;

  bool operator<(const Intervals& other) const {
    return checkpoint != other.checkpoint ? checkpoint < other.checkpoint : checks < other.checks;
  }
};

// Whether the rarer of two checks runs only in steps in which the other does.
inline bool nested(Step a, Step b) {
  return a == Intervals::kNever || b == Intervals::kNever || a % b == 0 || b % a == 0;
}

inline bool all_nested(const Intervals& intervals) {
  return std::ranges::all_of(intervals.checks, [&](Step one) {
    return std::ranges::all_of(intervals.checks, [one](Step other) { return nested(one, other); });
  });
}

}  // namespace ringfault::plan
