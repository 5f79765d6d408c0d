#include <fmt/core.h>

#include "ringfault/cluster/json_lines.hpp"
#include "ringfault/cluster/kubernetes.hpp"
#include "ringfault/core/json_input.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cluster {
namespace {

constexpr std::size_t kMostNodesInBatch = 25;

// aws does not take the region from an ARN, which is arn:PARTITION:sagemaker:REGION:ACCOUNT:....
CommandLine sagemaker_command(const char* verb, const std::string& cluster) {
  CommandLine command{"aws", "sagemaker", verb, "--output", "json", "--cluster-name", cluster};
  const std::vector<std::string_view> parts = split(cluster, ':');
  if (parts.size() > 3 && parts[0] == "arn" && !parts[3].empty()) {
    command.insert(command.end(), {"--region", std::string(parts[3])});
  }
  return command;
}

// When an answer is lost, aws repeats the request, and HyperPod refuses the repeat because it is at
// work on the instance. A reboot gives the same error, so only the instance's status tells whether
// it is being replaced. Empty if it is.
std::string why_not_leaving(const Settings& settings, const std::string& instance_id) {
  CommandLine command = sagemaker_command("describe-cluster-node", settings.cluster);
  command.insert(command.end(), {"--node-id", instance_id});
  try {
    const Json answer = try_parse_json<Json>(output_of(command, settings.timeout));
    const std::string status = answer.at("NodeDetails").at("InstanceStatus").at("Status");
    return status == "ShuttingDown" ? "" : "its status is " + status;
  } catch (const std::exception& error) {
    return fmt::format("it may be under replacement, but its status is unknown: {}", error.what());
  }
}

// aws ends with status 0 even if every node failed. Only a node that is listed as such succeeded.
Call::Failures failures_in_batch(const std::string& reply, const std::vector<NodeState>& batch,
                                 const Settings& settings) {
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
        if (error.value("ErrorCode", "") != "InstanceIdInUse") continue;
        const std::string why = why_not_leaving(settings, node.instance_id);
        failures[node.name] += "; " + why;
        if (why.empty()) failures.erase(node.name);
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
    Call call{.command = sagemaker_command("batch-replace-cluster-nodes", settings_.cluster),
              .failures = [this, batch](const std::string& reply) {
                return failures_in_batch(reply, batch, settings_);
              }};
    call.command.emplace_back("--node-ids");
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

}  // namespace ringfault::cluster
