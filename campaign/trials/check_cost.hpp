#pragma once

#include <optional>
#include <span>

#include "ringfault/campaign/run_plan.hpp"
#include "ringfault/core/statistics.hpp"

namespace ringfault {

// A step's mean time with a check, over that without.
struct StepTimeRatio {
  double ratio = 1;
  Interval interval;
};

// Two trainers take turns, one with this check alone in every step and one with none. The median of
// their `pairs` ratios is then spread over the check's `every`.
StepTimeRatio measure_cost(const TrainingPlan& training, const CheckPlan& check, Step pairs,
                           const Machine& machine, FunctionRef<void()> between_steps);

}  // namespace ringfault
