#pragma once

#include "ringfault/plan/plan_scenario.hpp"

namespace ringfault::plan {

// Reads the scenario, with the coverage and false alarms of the results file in `plan.campaign` if
// it names one. Without a [checks] table, the checks are then the campaign's.
PlanScenario read_plan_with_campaign(Document& document);

}  // namespace ringfault::plan
