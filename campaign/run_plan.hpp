#pragma once

#include "ringfault/campaign/expect.hpp"
#include "ringfault/core/scenario/document.hpp"

namespace ringfault {

// A scenario, read and checked. Each part has parsed its own table.
struct RunPlan {
  // Throws InputError, also for a key that no part knows.
  static RunPlan read(Document& document);

  TrainingPlan training;
  std::vector<CheckPlan> checks;
  RecoveryPlan recovery;
  std::vector<Fault> faults;
  double damage_tolerance;
  Expect expect;
  std::string resolved_scenario;
};

}  // namespace ringfault
