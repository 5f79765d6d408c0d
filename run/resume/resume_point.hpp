#pragma once

#include "ringfault/run/resume/run_state.hpp"
#include "ringfault/run/run.hpp"

namespace ringfault {

struct ResumePoint {
  // That of a recovery that was cut short, or else the newest sound checkpoint that stands for all
  // replicas. `trainer` is before step 1. A point of another run is an InputError, and a blamed
  // machine that is back is a RunError.
  static ResumePoint find(const RunConfig& config, const RunOptions& options, Trainer& trainer,
                          Checkpoints& checkpoints);

  Step step = 0;
  // Made to suit the plan. Nothing if the run must start anew, or the checkpoint is without one.
  std::optional<RunState> state;
  bool is_interim = false;
  // Other machines have taken these nodes' numbers just now.
  std::vector<Node> new_nodes;
  std::vector<std::string> notes;
};

}  // namespace ringfault
