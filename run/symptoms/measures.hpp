#pragma once

#include <span>

#include "ringfault/run/run_result.hpp"

namespace ringfault {

// A number that a scenario can expect of its run, or of its control.
struct Measure {
  const char* name;
  // NaN if the run has none.
  double (*of)(const RunResult&);
  bool needs_watcher = false;
};

std::span<const Measure> measures();

// "0.5213", "1.2e+19", "none".
std::string format_measure(double value);

}  // namespace ringfault
