#pragma once

#include <optional>
#include <span>

#include "ringfault/campaign/scoring/tally.hpp"
#include "ringfault/run/run_config.hpp"

namespace ringfault {

// Two trainers take turns, one with this check alone in every step and one with none. The median of
// their `pairs` ratios is then spread over the check's `every`.
StepTimeRatio measure_cost(const TrainingConfig& training, const CheckConfig& check, Step pairs,
                           const Machine& machine, FunctionRef<void()> between_steps);

}  // namespace ringfault
