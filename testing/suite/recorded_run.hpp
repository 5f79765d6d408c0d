#pragma once

#include "ringfault/core/function_ref.hpp"
#include "ringfault/link/readers/evidence.hpp"
#include "ringfault/sim/simulation.hpp"

namespace ringfault {

// A simulation, and what its recording says when it is read back like any other file.
struct RecordedRun {
  // `after_step` can end the simulation by throwing.
  RecordedRun(const sim::SimConfig& config, FunctionRef<void()> after_step);

  double slowdown() const { return late_step / result.clean_step - 1; }

  sim::SimResult result;
  // The mean of the last quarter, since a defect may set in on the way.
  Duration late_step{0};
  readers::Evidence evidence;
};

}  // namespace ringfault
