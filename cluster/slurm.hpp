#pragma once

#include "ringfault/cluster/scheduler.hpp"

namespace ringfault::cluster {

// HyperPod acts on exactly this reason, letter for letter.
inline constexpr std::string_view kReplaceReason = "Action:Replace";

// Through scontrol, which lets only Slurm's administrators change a node.
class Slurm : public Scheduler {
 public:
  using Scheduler::Scheduler;

  std::optional<NodeState> look_up(const std::string& name) const override;
  CommandLine cordon(const NodeState& node, const std::string& reason) const override;
  CommandLine uncordon(const NodeState& node) const override;
};

}  // namespace ringfault::cluster
