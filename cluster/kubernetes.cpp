#include "ringfault/cluster/kubernetes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/cluster/json_lines.hpp"
#include "ringfault/core/json_input.hpp"

namespace ringfault::cluster {
namespace {

// The label is for selectors. The reason is an annotation, since a label cannot hold free text.
constexpr const char* kSuspectLabel = "ringfault/suspect";
constexpr const char* kReasonAnnotation = "ringfault/reason";
// The name under which the server records the fields that we set.
constexpr const char* kFieldManager = "ringfault";

// What `kubectl cordon` does, and our marks with it. That command ends with status 0 even when the
// server denies the change. Null removes a field.
CommandLine patch_cordon(const NodeState& node, const std::optional<std::string>& reason) {
  Json patch;
  patch["spec"]["unschedulable"] = reason.has_value();
  patch["metadata"]["labels"][kSuspectLabel] = reason ? Json("true") : Json();
  patch["metadata"]["annotations"][kReasonAnnotation] = reason ? Json(*reason) : Json();
  // The server keeps its record of who set each field only for a node that has such a record.
  if (reason && !node.has_managed_fields) {
    Json& writer = patch["metadata"]["managedFields"][0];
    writer = {{"manager", kFieldManager},
              {"operation", "Update"},
              {"apiVersion", "v1"},
              {"fieldsType", "FieldsV1"}};
    writer["fieldsV1"]["f:spec"]["f:unschedulable"] = Json::object();
  }
  CommandLine command{"kubectl", "patch", "node", node.name, "--type=merge"};
  command.push_back(fmt::format("--field-manager={}", kFieldManager));
  command.push_back("--patch=" + one_line(patch));
  return command;
}

Json part_of(const Json& object, const char* pointer, const Json& fallback = Json::object()) {
  return object.value(Json::json_pointer(pointer), fallback);
}

// Our label outlives a `kubectl uncordon`, so it does not tell whose a later cordon is. The
// server's record of who set each field does. Release 0.3.0 set the cordon and the label under
// kubectl's name, and started no record where there was none.
bool is_cordon_ours(const Json& labels, const Json& writers) {
  if (writers.empty()) return labels.contains(kSuspectLabel);
  return std::ranges::any_of(writers, [](const Json& writer) {
    return part_of(writer, "/fieldsV1/f:spec").contains("f:unschedulable") &&
           (writer.value("manager", "") == kFieldManager ||
            part_of(writer, "/fieldsV1/f:metadata/f:labels")
                .contains(fmt::format("f:{}", kSuspectLabel)));
  });
}

}  // namespace

std::optional<NodeState> Kubernetes::look_up(const std::string& name) const {
  const std::string text = output_of({"kubectl", "get", "node", name, "--ignore-not-found",
                                      "--output=json", "--show-managed-fields"},
                                     settings_.timeout);
  if (text.empty()) return std::nullopt;
  try {
    const Json object = parse_json<Json>(text);
    const Json labels = part_of(object, "/metadata/labels"), spec = part_of(object, "/spec");
    const std::string health = labels.value(kHyperPodHealthLabel, "");
    NodeState node{.name = object.at("metadata").at("name"),
                   .instance_id = instance_id_in(spec.value("providerID", "")),
                   .cordoned = spec.value("unschedulable", false),
                   .being_replaced = health == kPendingReplacement};
    const Json writers = part_of(object, "/metadata/managedFields", Json::array());
    node.has_managed_fields = !writers.empty();
    node.cordoned_by_us = node.cordoned && is_cordon_ours(labels, writers);
    if (node.cordoned_by_us) {
      node.reason = part_of(object, "/metadata/annotations").value(kReasonAnnotation, "");
    }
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
    throw RunError(
        fmt::format("kubectl's answer about {} does not describe a Node: {}", name, error.what()));
  }
}

CommandLine Kubernetes::cordon(const NodeState& node, const std::string& reason) const {
  return patch_cordon(node, reason);
}

CommandLine Kubernetes::uncordon(const NodeState& node) const {
  return patch_cordon(node, std::nullopt);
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

}  // namespace ringfault::cluster
