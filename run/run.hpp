#pragma once

#include <vector>

#include "ringfault/run/run_config.hpp"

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
  // Goes on from what the checkpoint folder holds.
  bool resume = false;
  // By process: what tells its machine from others, also after a restart.
  std::vector<std::string> machines;
  // By process: its node's name in the scheduler.
  std::vector<std::string> node_names;
  // Lets a resumed run use machines that were blamed.
  bool trust_nodes = false;
};

// Trains with the plan's faults, checks and recovery, and judges the end against the fault-free
// run.
RunResult run(const RunConfig& config, const Machine& machine, const RunOptions& options = {});

// "real" if what failed was the reported component itself, else "model".
const char* ran_on(const RunConfig& config, const RunResult& result);

// The same as run() without the fault-free run, so without `damage` and `expectations`.
RunResult run_unjudged(const RunConfig& config, const Machine& machine, const RunOptions& options);

}  // namespace ringfault
