#include <fmt/core.h>

#include "ringfault/core/json_input.hpp"
#include "ringfault/recover/nodes/json_lines.hpp"
#include "ringfault/recover/nodes/kubernetes.hpp"

namespace ringfault::nodes {
namespace {

constexpr std::size_t kMostNodesInBatch = 25;

// aws ends with status 0 even if every node failed. Only a node that is listed as such succeeded.
Call::Failures failures_in_batch(const std::string& reply, const std::vector<NodeState>& batch) {
  Call::Failures failures;
  try {
    const Json answer = parse_json<Json>(reply.empty() ? "{}" : reply);
    for (const NodeState& node : batch) {
      failures[node.name] = fmt::format("HyperPod's answer does not mention {}", node.instance_id);
      for (const Json& id : answer.value("Successful", Json::array())) {
        if (id == node.instance_id) failures.erase(node.name);
      }
      for (const Json& error : answer.value("Failed", Json::array())) {
        if (error.at("NodeId") != node.instance_id) continue;
        failures[node.name] =
            fmt::format("{}: {}", error.value("ErrorCode", ""), error.value("Message", ""));
      }
    }
  } catch (const Json::exception& error) {
    throw RunError(fmt::format("aws's answer cannot be read: {}", error.what()));
  }
  return failures;
}

// HyperPod on EKS, through SageMaker's BatchReplaceClusterNodes.
class HyperPodByApi final : public Kubernetes {
 public:
  using Kubernetes::Kubernetes;

  std::vector<Call> replace(const std::vector<NodeState>& nodes) const override {
    std::vector<Call> calls;
    for (std::size_t first = 0; first < nodes.size(); first += kMostNodesInBatch) {
      const std::size_t end = std::min(nodes.size(), first + kMostNodesInBatch);
      calls.push_back(call_for({nodes.begin() + first, nodes.begin() + end}));
    }
    return calls;
  }

 private:
  Call call_for(const std::vector<NodeState>& batch) const {
    Call call{
        .command = {"aws", "sagemaker", "batch-replace-cluster-nodes", "--output", "json",
                    "--cluster-name", settings_.cluster, "--node-ids"},
        .failures = [batch](const std::string& reply) { return failures_in_batch(reply, batch); }};
    for (const NodeState& node : batch) {
      // Only a dry run without kubectl has no id.
      call.command.push_back(node.instance_id.empty() ? "INSTANCE_OF_" + node.name
                                                      : node.instance_id);
      call.nodes.push_back(node.name);
    }
    return call;
  }

  std::string obstacle_to_replacing(const NodeState& node,
                                    const std::string& /*health*/) const override {
    if (node.instance_id.empty()) return "its spec.providerID names no EC2 instance";
    const std::string named = instance_id_in(node.name);
    if (named.empty() || named == node.instance_id) return "";
    return fmt::format("its instance is ambiguous: its name says {}, and its spec.providerID {}",
                       named, node.instance_id);
  }
};

}  // namespace

std::unique_ptr<Scheduler> make_hyperpod_api(const Settings& settings) {
  return std::make_unique<HyperPodByApi>(settings);
}

}  // namespace ringfault::nodes
