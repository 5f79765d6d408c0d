#include <fmt/core.h>

#include "ringfault/cluster/slurm.hpp"

namespace ringfault::cluster {
namespace {

// HyperPod waits for the node's jobs to end, and gives the new instance the same name.
class HyperPodOnSlurm final : public Slurm {
 public:
  using Slurm::Slurm;

  std::vector<Call> replace(const std::vector<NodeState>& nodes) const override {
    std::vector<Call> calls;
    calls.reserve(nodes.size());
    for (const NodeState& node : nodes) {
      calls.push_back({{"scontrol", "update", "nodename=" + node.name, "state=fail",
                        fmt::format("reason={}", kReplaceReason)},
                       {node.name}});
    }
    return calls;
  }
};

}  // namespace

std::unique_ptr<Scheduler> make_hyperpod_slurm(const Settings& settings) {
  return std::make_unique<HyperPodOnSlurm>(settings);
}

}  // namespace ringfault::cluster
