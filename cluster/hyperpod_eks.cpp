#include <fmt/core.h>

#include "ringfault/cluster/kubernetes.hpp"

namespace ringfault::cluster {
namespace {

// HyperPod replaces a node that bears its label, if the cluster has automatic node recovery on.
class HyperPodByLabel final : public Kubernetes {
 public:
  using Kubernetes::Kubernetes;

  std::vector<Call> replace(const std::vector<NodeState>& nodes) const override {
    const std::string label = fmt::format("{}={}", kHyperPodHealthLabel, kPendingReplacement);
    std::vector<Call> calls;
    calls.reserve(nodes.size());
    for (const NodeState& node : nodes) {
      calls.push_back({{"kubectl", "label", "node", node.name, label, "--overwrite"}, {node.name}});
    }
    return calls;
  }

 private:
  std::string obstacle_to_replacing(const NodeState& /*node*/,
                                    const std::string& health) const override {
    if (!health.empty()) return "";
    return fmt::format("it has no label {}, so it is no HyperPod node", kHyperPodHealthLabel);
  }
};

}  // namespace

std::unique_ptr<Scheduler> make_hyperpod_eks(const Settings& settings) {
  return std::make_unique<HyperPodByLabel>(settings);
}

}  // namespace ringfault::cluster
