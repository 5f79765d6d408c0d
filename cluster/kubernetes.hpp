#pragma once

#include "ringfault/cluster/scheduler.hpp"

namespace ringfault::cluster {

inline constexpr const char* kHyperPodHealthLabel = "sagemaker.amazonaws.com/node-health-status";
inline constexpr const char* kPendingReplacement = "UnschedulablePendingReplacement";

// Through kubectl, in its current context. Needs only get and patch on nodes.
class Kubernetes : public Scheduler {
 public:
  using Scheduler::Scheduler;

  std::optional<NodeState> look_up(const std::string& name) const override;
  CommandLine cordon(const NodeState& node, const std::string& reason) const override;
  CommandLine uncordon(const NodeState& node) const override;

 protected:
  // `health` is HyperPod's label, or empty.
  virtual std::string obstacle_to_replacing(const NodeState& /*node*/,
                                            const std::string& /*health*/) const {
    return "";
  }
};

// The EC2 instance id at the end of a provider id or of a node's name, or nothing.
std::string instance_id_in(std::string_view text);

}  // namespace ringfault::cluster
