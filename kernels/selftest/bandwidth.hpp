#pragma once

#include "ringfault/kernels/backend.hpp"

namespace ringfault::selftest {

// Bytes a second.
struct Bandwidth {
  double fingerprint = 0;
  double summarize = 0;
};

// Times the checks' two passes over a tensor of `mebibytes`. A pass whose result is not the CPU's
// is a RunError, since its time says nothing.
Bandwidth measure_bandwidth(const Backend& backend, std::int64_t mebibytes);

}  // namespace ringfault::selftest
