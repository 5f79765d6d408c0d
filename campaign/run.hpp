#pragma once

#include <vector>

#include "ringfault/campaign/run_plan.hpp"

namespace ringfault {

struct RunOptions {
  std::vector<RunObserver*> observers;
  // They see the faults, and come before the checks.
  std::vector<Tap*> taps;
  // For checkpoints that an earlier run left in the folder.
  Overwrite overwrite = Overwrite::refuse;
  // Rank 0's final weights go to `weights_file`, which only the leading process has.
  bool save_weights = false;
  const File* weights_file = nullptr;
};

// Trains with the plan's faults, checks and recovery, and judges the end against the fault-free
// run.
RunResult run(const RunPlan& plan, const Machine& machine, const RunOptions& options = {});

// The same without the fault-free run, so without `damage` and `expectations`.
RunResult run_unjudged(const RunPlan& plan, const Machine& machine, const RunOptions& options);

}  // namespace ringfault
