#include "ringfault/recover/nodes/kubernetes.hpp"

#include <fmt/core.h>

#include "ringfault/core/json_input.hpp"
#include "ringfault/recover/nodes/json_lines.hpp"

namespace ringfault::nodes {
namespace {

// The label is for selectors. The reason is an annotation, since a label cannot hold free text.
constexpr const char* kSuspectLabel = "ringfault/suspect";
constexpr const char* kReasonAnnotation = "ringfault/reason";

// What `kubectl cordon` does, and our marks with it. That command ends with status 0 even when the
// server denies the change. Null removes a field.
CommandLine patch_cordon(const std::string& name, const std::optional<std::string>& reason) {
  Json patch;
  patch["spec"]["unschedulable"] = reason.has_value();
  patch["metadata"]["labels"][kSuspectLabel] = reason ? Json("true") : Json();
  patch["metadata"]["annotations"][kReasonAnnotation] = reason ? Json(*reason) : Json();
  return {"kubectl", "patch", "node", name, "--type=merge", "--patch=" + one_line(patch)};
}

Json part_of(const Json& object, const char* pointer, const Json& fallback = Json::object()) {
  return object.value(Json::json_pointer(pointer), fallback);
}

}  // namespace

std::optional<NodeState> Kubernetes::look_up(const std::string& name) const {
  const std::string text = output_of(
      {"kubectl", "get", "node", name, "--ignore-not-found", "--output=json"}, settings_.timeout);
  if (text.empty()) return std::nullopt;
  try {
    const Json object = parse_json<Json>(text);
    const Json labels = part_of(object, "/metadata/labels"), spec = part_of(object, "/spec");
    const std::string health = labels.value(kHyperPodHealthLabel, "");
    NodeState node{.name = object.at("metadata").at("name"),
                   .instance_id = instance_id_in(spec.value("providerID", "")),
                   .cordoned = spec.value("unschedulable", false),
                   .being_replaced = health == kPendingReplacement,
                   .reason = part_of(object, "/metadata/annotations").value(kReasonAnnotation, "")};
    node.cordoned_by_us = node.cordoned && labels.contains(kSuspectLabel);
    for (const Json& address : part_of(object, "/status/addresses", Json::array())) {
      node.host_names.push_back(address.at("address"));
    }
    for (const Json& condition : part_of(object, "/status/conditions", Json::array())) {
      if (condition.at("type") == "Ready") node.ready = condition.at("status") == "True";
    }
    // As while HyperPod runs its own deep health checks on a new node.
    if (health.starts_with("Unschedulable")) node.ready = false;
    node.obstacle_to_replacing = obstacle_to_replacing(node, health);
    return node;
  } catch (const Json::exception& error) {
    throw RunError(fmt::format("kubectl's answer about {} is no Node: {}", name, error.what()));
  }
}

CommandLine Kubernetes::cordon(const std::string& name, const std::string& reason) const {
  return patch_cordon(name, reason);
}

CommandLine Kubernetes::uncordon(const NodeState& node) const {
  return patch_cordon(node.name, std::nullopt);
}

std::string instance_id_in(std::string_view text) {
  const std::size_t start = text.rfind("i-");
  if (start == std::string::npos) return "";
  const std::string_view digits = text.substr(start + 2);
  const bool fits = (start == 0 || text[start - 1] == '/' || text[start - 1] == '-') &&
                    (digits.size() == 8 || digits.size() == 17) &&
                    digits.find_first_not_of("0123456789abcdef") == std::string::npos;
  return fits ? std::string(text.substr(start)) : "";
}

std::unique_ptr<Scheduler> make_kubernetes(const Settings& settings) {
  return std::make_unique<Kubernetes>(settings);
}

}  // namespace ringfault::nodes
