#pragma once

#include "ringfault/link/doctor/costs.hpp"

namespace ringfault::doctor {

// Fits the steps' length to their timeouts, for those of the ports whose losses cause timeouts. The
// steps follow the counters by `lag` bins. The cost includes those ports' steady drops, and the
// weights are each port's timeouts.
std::optional<SharedCost> cost_of_timeouts(const Settings& settings, const Timeline& timeline,
                                           const Diagnosis& diagnosis,
                                           std::span<PortDiagnosis* const> ports, int lag);

}  // namespace ringfault::doctor
