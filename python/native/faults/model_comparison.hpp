#pragma once

#include "ringfault/campaign/scoring/tally.hpp"

namespace ringfault::python {

// Reads `name` and `compare` of [campaign]. A trial on a PyTorch model runs under one guard, so the
// comparison's checks are that guard's `checks`, as they really run. A compared set may only choose
// among those that run always, and give them an `every` or a `sample`.
Comparison read_model_comparison(const Table& campaign, const std::vector<CheckOutline>& checks,
                                 const std::string& checks_toml);

// `costs` has each check's own. A set costs the sum of its members, times how often each runs.
ComparedCosts summed_costs(const Comparison& comparison, const std::vector<StepTimeRatio>& costs);

}  // namespace ringfault::python
