#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ringfault/cluster/settings.hpp"
#include "ringfault/core/subprocess.hpp"

namespace ringfault::cluster {

// What a scheduler says of a node.
struct NodeState {
  std::string name;
  // Empty where there is none to be had.
  std::string instance_id;
  // What the machine may call itself.
  std::vector<std::string> host_names;
  // In the scheduler's own words, if it has any.
  std::string state;
  bool ready = false;
  bool cordoned = false;
  // By ringfault, and not by someone else for reasons of their own.
  bool cordoned_by_us = false;
  // On Kubernetes: whether the server records who set each of the node's fields.
  bool has_managed_fields = true;
  bool being_replaced = false;
  std::string reason;
  // Why it cannot be replaced this way, if so.
  std::string obstacle_to_replacing;
};

// One run of a tool that changes nodes.
struct Call {
  using Failures = std::map<std::string, std::string>;

  CommandLine command;
  std::vector<std::string> nodes;
  // For a tool that can succeed in part: reads from its output which nodes failed, and why.
  std::function<Failures(const std::string&)> failures;
};

// No method changes a node. Each says what to run, so a dry run shows the very same commands.
class Scheduler {
 public:
  explicit Scheduler(Settings settings) : settings_(std::move(settings)) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  virtual ~Scheduler() = default;

  // Nothing if it has no such node. Throws RunError if it cannot tell.
  virtual std::optional<NodeState> look_up(const std::string& name) const = 0;
  virtual CommandLine cordon(const NodeState& node, const std::string& reason) const = 0;
  virtual CommandLine uncordon(const NodeState& node) const = 0;
  // Of nodes that are cordoned by then.
  virtual std::vector<Call> replace(const std::vector<NodeState>& /*nodes*/) const { return {}; }

 protected:
  Settings settings_;
};

// Each is defined in its scheduler's file.
std::unique_ptr<Scheduler> make_kubernetes(const Settings& settings);
std::unique_ptr<Scheduler> make_hyperpod_eks(const Settings& settings);
std::unique_ptr<Scheduler> make_hyperpod_api(const Settings& settings);
std::unique_ptr<Scheduler> make_slurm(const Settings& settings);
std::unique_ptr<Scheduler> make_hyperpod_slurm(const Settings& settings);

struct SchedulerKind {
  const char* name;
  std::unique_ptr<Scheduler> (*make)(const Settings&);
  bool replaces = false;
  bool needs_cluster = false;
};

// Null if there is none of that name.
const SchedulerKind* find_scheduler(std::string_view name);
std::vector<std::string> scheduler_names();

// Whether every tool takes it for one node: not for a flag, a list, a range or all nodes.
bool is_node_name(std::string_view text);

// With each "{node}" replaced.
std::string for_node(std::string text, const std::string& name);

}  // namespace ringfault::cluster
