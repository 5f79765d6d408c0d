#pragma once

#include "ringfault/analysis/evidence/evidence.hpp"
#include "ringfault/sim/simulation.hpp"

namespace ringfault::cli {

// A simulation, and what its recording says when it is read back like any other file.
struct RecordedRun {
  explicit RecordedRun(const sim::SimPlan& plan);

  double slowdown() const { return late_step / result.clean_step - 1; }

  sim::SimResult result;
  // The mean of the last quarter, since a defect may set in on the way.
  Duration late_step{0};
  evidence::Evidence evidence;
};

}  // namespace ringfault::cli
