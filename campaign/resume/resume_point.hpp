#pragma once

#include "ringfault/campaign/resume/run_state.hpp"
#include "ringfault/campaign/run.hpp"

namespace ringfault {

struct ResumePoint {
  // The newest sound checkpoint that stands for all replicas, with its state made to suit `plan`.
  // One of another run is an InputError. If a blamed machine is back, that is a RunError.
  static ResumePoint find(const RunPlan& plan, const RunOptions& options, const Trainer& trainer,
                          Checkpoints& checkpoints);

  Step step = 0;
  // Nothing if the run must start anew, or the checkpoint is without one.
  std::optional<RunState> state;
  // Other machines have taken these nodes' numbers just now.
  std::vector<Node> new_nodes;
  std::vector<std::string> notes;
};

// The machines of those nodes, if they can be told from the job's others or must be replaced
// anyway.
std::vector<SuspectMachine> machines_blamed_in(const Rollback& rollback, ClusterShape cluster,
                                               const std::vector<std::string>& machines);

// A RunError unless those nodes' devices give the reference's results. Every process calls it.
void selftest_nodes(const std::vector<Node>& nodes, const Trainer& trainer);

}  // namespace ringfault
