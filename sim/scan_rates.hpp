#pragma once

#include <string>

#include "ringfault/core/scenario/table.hpp"

namespace ringfault::sim {

// The speeds of the two passes that checks make over memory, in bytes a second.
struct ScanRates {
  // From `sim.profile`, or else `sim.scan_rate`.
  static ScanRates read(const Table& sim);

  double summarize = 0, fingerprint = 0;
  std::string basis;
};

}  // namespace ringfault::sim
