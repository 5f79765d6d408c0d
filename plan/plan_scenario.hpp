#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/analysis/false_alarms.hpp"
#include "ringfault/core/scenario/document.hpp"
#include "ringfault/plan/search.hpp"
#include "ringfault/sim/check_costs.hpp"

namespace ringfault::plan {

// The settings that decide a check's scores, other than its threshold and its sample.
std::string scoring_of(const Table& root, const CheckSettings& check);

// A scenario as `ringfault plan` reads it.
struct PlanScenario {
  // What the job does not need to know of a check.
  struct CheckFacts {
    sim::CheckCost cost;
    // Its keys in the scenario but `every`, each after a comma.
    std::string keys;
    // From scoring_of().
    std::string scoring;
    std::string origin;
    // Its basis can also be "assumed" or "given".
    analysis::FalseAlarms false_alarms;
    // A default check that the scenario's [checks] lacks.
    bool added = false;
  };

  // It runs the simulator for the step time and the checks' costs. With `plan.campaign`, the caller
  // then sets the coverage and the false alarms. Throws InputError.
  // `measured` has the settings, as inline tables, for default checks that [checks] lacks.
  static PlanScenario read(Document& document,
                           const std::map<std::string, std::string>& measured = {});

  void set_false_alarms(std::size_t check, const analysis::FalseAlarms& alarms);

  // `kinds` have the sight of checks that sample nothing. How often they fire is the scenario's.
  void set_coverage(std::vector<FaultKind> kinds);
  // Throws InputError if the job would hardly ever end with these intervals.
  void refuse_if_endless(const Intervals& chosen) const;

  JobModel job;
  // The scenario's own intervals.
  Intervals given;
  bool gives_checkpoint = false, gives_risk = false;
  Fixed fixed;
  std::vector<CheckFacts> checks;
  std::uint64_t seed = 1;
  double fault_probability = 0, transient_share = 0;
  std::string step_basis, coverage_basis;
  // That the coverage was measured on, or 0.
  std::int64_t trials = 0;
  // Whether the trials were so few that the coverage is the low end of their interval.
  bool coverage_is_lower_bound = false;
  // For messages about the whole job.
  std::string origin;
  std::vector<std::string> notes;
};

}  // namespace ringfault::plan
