#pragma once

#include "ringfault/link/doctor/costs.hpp"

namespace ringfault::doctor {

// Compares the mean step with the steps at times without errors, if the steps follow the errors of
// one of the ports. There is no result without such times, or if the cost is not large.
std::optional<SharedCost> large_cost_beyond_quiet_times(const Timeline& timeline,
                                                        std::span<PortDiagnosis* const> ports);

}  // namespace ringfault::doctor
