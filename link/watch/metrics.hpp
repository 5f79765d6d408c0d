#pragma once

#include "ringfault/link/watch/sampler.hpp"

namespace ringfault::watch {

// In Prometheus's text format. What a port does not report has no series.
std::string metrics_of(const std::vector<PortSample>& samples, bool stored);

}  // namespace ringfault::watch
