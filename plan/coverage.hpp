#pragma once

#include <optional>

#include "ringfault/plan/plan_scenario.hpp"

// What a table of checks catches, and how soon. These are the figures that a campaign can test.
namespace ringfault::plan {

// The share of the faults that no running check can see.
double blind_share(const JobModel& job, const Intervals& intervals);

// The share of the faults that raise an alarm within so many steps of the first that they corrupt.
double share_caught(const JobModel& job, const Intervals& intervals, Step within);

// The mean steps from the start of a lasting fault to its alarm, as `sim` gives them for the check
// that finds it soonest. It is over the faults that some check can see, however long the job is,
// and empty if there are none.
std::optional<double> mean_latency(const PlanScenario& scenario, const Intervals& intervals);

}  // namespace ringfault::plan
