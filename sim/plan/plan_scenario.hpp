#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ringfault/core/scenario/document.hpp"
#include "ringfault/sim/check_settings.hpp"
#include "ringfault/sim/plan/search.hpp"

namespace ringfault::planning {

// A scenario as `ringfault plan` reads it.
struct PlanScenario {
  // What the job does not need to know of a check.
  struct CheckFacts {
    sim::CheckSettings settings;
    // Its keys in the scenario but `every`, each after a comma.
    std::string keys;
    std::string origin;
    std::string cost_basis;
    // "guaranteed", "assumed", "given" or "upper bound".
    std::string false_alarm_basis;
  };

  // It runs the simulator for the step time and the checks' costs. With `plan.campaign`, the caller
  // then sets the coverage and the false alarms. Throws InputError.
  static PlanScenario read(Document& document);

  // `kinds` have the sight of checks that sample nothing. How often they fire is the scenario's.
  void set_coverage(std::vector<FaultKind> kinds);

  Job job;
  // The scenario's own intervals.
  Intervals given;
  bool gives_checkpoint = false;
  Fixed fixed;
  std::vector<CheckFacts> checks;
  std::uint64_t seed = 1;
  double fault_probability = 0, transient_share = 0;
  std::string step_basis, coverage_basis;
  // That the coverage was measured on, or 0.
  std::int64_t trials = 0;
  // For messages about the whole job.
  std::string origin;
  std::vector<std::string> notes;
};

}  // namespace ringfault::planning
