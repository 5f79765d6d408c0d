#include "ringfault/cluster/slurm.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"

namespace ringfault::cluster {
namespace {

// Tells our drains from others, and keeps a user's reason from being one that HyperPod acts on.
constexpr std::string_view kOwnReason = "ringfault: ";

// The rest of the first line that begins with `key`. Free text comes late and never begins a line.
std::string_view line_after(std::string_view record, std::string_view key) {
  for (const std::string_view line : split(record, '\n')) {
    if (trimmed(line).starts_with(key)) return trimmed(line).substr(key.size());
  }
  return "";
}

std::string_view first_word(std::string_view text) {
  return text.substr(0, text.find(' '));
}

// As in IDLE+DRAIN+NOT_RESPONDING, which older versions write as IDLE*+DRAIN.
void read_node_state(std::string_view state, NodeState& node) {
  const std::vector<std::string_view> parts = split(state, '+');
  node.ready = parts[0] == "IDLE" || parts[0] == "ALLOCATED" || parts[0] == "MIXED";
  for (const std::string_view flag : parts) {
    if (flag == "DRAIN" || flag == "FAIL") node.cordoned = true;
    if (flag == "NOT_RESPONDING" || flag == "INVALID_REG" || flag.starts_with("REBOOT") ||
        flag.starts_with("POWER")) {
      node.ready = false;
    }
  }
}

}  // namespace

std::optional<NodeState> Slurm::look_up(const std::string& name) const {
  // Not --json, which needs a plug-in that many sites lack. --all includes hidden partitions.
  const CommandLine command{"scontrol", "--all", "show", "node", name};
  const ProgramOutput answer = run_subprocess(command, settings_.timeout);
  const bool unknown =
      (answer.out + answer.err).find("Node " + name + " not found") != std::string::npos;
  if (answer.status != 0 && unknown) return std::nullopt;
  if (answer.status != 0) throw RunError(answer.complaint(command));
  const std::string_view state = first_word(line_after(answer.out, "State="));
  if (state.empty()) throw RunError(fmt::format("scontrol's answer about {} has no State", name));
  // Slurm can also take a name for a set of nodes.
  if (first_word(line_after(answer.out, "NodeName=")) != name) return std::nullopt;

  NodeState node{.name = name, .state = std::string(state)};
  read_node_state(state, node);
  const std::string_view reason = line_after(answer.out, "Reason=");
  // It ends with " [user@time]".
  node.reason = reason.substr(0, reason.rfind(" ["));
  node.being_replaced = node.reason == kReplaceReason;
  node.cordoned_by_us = node.cordoned && node.reason.starts_with(kOwnReason);
  for (const std::string_view word : split(line_after(answer.out, "NodeAddr="), ' ')) {
    if (word.starts_with("NodeHostName=")) node.host_names.emplace_back(split(word, '=')[1]);
  }
  return node;
}

CommandLine Slurm::cordon(const NodeState& node, const std::string& reason) const {
  std::string text = printable(reason);
  // scontrol would drop a quote at the end, and a new line could pass for a field.
  std::ranges::replace(text, '"', '\'');
  std::ranges::replace(text, '\n', ' ');
  return {"scontrol", "update", "nodename=" + node.name, "state=drain",
          fmt::format("reason={}{}", kOwnReason, text)};
}

CommandLine Slurm::uncordon(const NodeState& node) const {
  // Resume would also bring up a node that is down.
  const bool only_drain =
      node.state.starts_with("DOWN") && node.state.find("FAIL") == std::string::npos;
  return {"scontrol", "update", "nodename=" + node.name,
          only_drain ? "state=undrain" : "state=resume"};
}

std::unique_ptr<Scheduler> make_slurm(const Settings& settings) {
  return std::make_unique<Slurm>(settings);
}

}  // namespace ringfault::cluster
