#include "ringfault/cluster/fleet.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ringfault/core/text.hpp"

namespace ringfault::cluster {
namespace {

// Marks a dry run on a machine without the scheduler's tool, where the node's state is a guess.
constexpr std::string_view kUnchecked = "not looked up: ";

void judge_putting_back(Outcome& outcome, const Request& request, const ActionLog& log) {
  const NodeState& node = outcome.node;
  if (outcome.detail.starts_with(kUnchecked)) return;
  if (node.being_replaced) return outcome.close(Result::refused, "it is being replaced");
  if (!node.cordoned) return outcome.close(Result::already, "it is not cordoned");
  if (request.force) return;
  if (const auto time = log.recent(node).replaced_at) {
    return outcome.close(Result::refused, "its replacement was asked for at " + *time);
  }
  if (!node.cordoned_by_us) {
    outcome.close(Result::refused,
                  fmt::format("someone else cordoned it{}; --force undoes that too",
                              node.reason.empty() ? "" : " (" + node.reason + ")"));
  }
}

}  // namespace

Fleet::Fleet(const Settings& settings, Mode mode) : settings_(settings), mode_(mode) {
  const SchedulerKind* kind = find_scheduler(settings.scheduler);
  invariant(kind != nullptr, "the settings were checked");
  scheduler_ = kind->make(settings);
}

Outcome Fleet::resolve(Action action, const Target& target) const {
  Outcome outcome{.action = action, .target = target};
  const auto unresolved = [&](const std::string& why) {
    outcome.node = {};
    outcome.close(Result::unresolved, why);
    return outcome;
  };
  if (target.names.empty()) return unresolved(target.doubt);
  const std::set<std::string> names(target.names.begin(), target.names.end());
  std::vector<std::string> known;
  for (const std::string& name : names) {
    if (!is_node_name(name)) return unresolved(fmt::format("'{}' is not one node's name", name));
    try {
      const std::optional<NodeState> node = scheduler_->look_up(name);
      if (!node) continue;
      outcome.node = *node;
    } catch (const ProgramMissing& error) {
      const bool can_guess = mode_ == Mode::dry_run && action != Action::status;
      outcome.close(can_guess ? Result::started : Result::failed,
                    fmt::format("{}{}", kUnchecked, error.what()));
      if (!can_guess) return outcome;
      outcome.node = {.name = name};
    } catch (const RunError& error) {
      outcome.close(Result::failed, error.what());
      return outcome;
    }
    known.push_back(name);
  }
  if (known.size() > 1) return unresolved("it is ambiguous: it could be " + listed(known, "or"));
  if (known.empty()) {
    return unresolved(fmt::format("{} has no node {}", settings_.scheduler,
                                  listed({names.begin(), names.end()}, "or")));
  }
  return outcome;
}

void Fleet::judge_taking_out(Outcome& outcome, const Request& request, const ActionLog& log) const {
  const NodeState& node = outcome.node;
  if (node.being_replaced && (node.cordoned || request.action == Action::replace)) {
    return outcome.close(Result::already, "it is being replaced");
  }
  if (request.action == Action::cordon) {
    if (node.cordoned) return outcome.close(Result::already, "it is cordoned");
  } else {
    // On Slurm the name may by now be the new machine's, which a repeat must not destroy.
    if (const auto time = log.recent(node).replaced_at) {
      if (log.recent(node).certain)
        return outcome.close(Result::already, "its replacement was asked for at " + *time);
      return outcome.close(Result::refused, "a request to replace it at " + *time +
                                                " got no answer, and may have gone through");
    }
    if (!node.obstacle_to_replacing.empty()) {
      return outcome.close(Result::refused, node.obstacle_to_replacing);
    }
    std::vector<Needed> needed = request.needed;
    if (const auto path = settings_.log_path()) needed.push_back({"the cap's log", *path});
    for (const Needed& files : needed) {
      const std::string risk = risk_to(files, node);
      if (!risk.empty()) return outcome.close(Result::refused, risk);
    }
  }
  if (log.recent(node).attempts == 0 && log.nodes_taken_out() >= settings_.max_per_day) {
    outcome.close(Result::refused,
                  fmt::format("the cap is {} a day, and the last 24 hours have taken out {}",
                              counted(settings_.max_per_day, "node"), log.nodes_taken_out()));
  }
}

std::vector<Outcome> Fleet::act(const Request& request) const {
  ActionLog log(settings_, mode_);
  std::vector<Outcome> outcomes;
  std::set<std::string> seen;
  for (const Target& target : request.targets) {
    Outcome& outcome = outcomes.emplace_back(resolve(request.action, target));
    if (outcome.is_open() && !seen.insert(outcome.node.name).second) {
      outcome.close(Result::already, "an earlier target is the same node");
    }
    if (!outcome.is_open()) continue;
    if (request.action == Action::uncordon) {
      judge_putting_back(outcome, request, log);
    } else {
      judge_taking_out(outcome, request, log);
    }
    if (outcome.is_open()) log.record(outcome);
  }
  carry_out(request.action, outcomes);
  for (Outcome& outcome : outcomes) {
    if (outcome.is_open()) outcome.close(mode_ == Mode::execute ? Result::done : Result::dry_run);
    try {
      log.record(outcome);
    } catch (const RunError& error) {
      outcome.detail +=
          fmt::format("{}not logged: {}", outcome.detail.empty() ? "" : "; ", error.what());
    }
  }
  return outcomes;
}

void Fleet::carry_out(Action action, std::vector<Outcome>& outcomes) const {
  std::vector<NodeState> cordoned;
  for (Outcome& outcome : outcomes) {
    if (!outcome.is_open()) continue;
    const NodeState& node = outcome.node;
    if (action == Action::uncordon) {
      run({scheduler_->uncordon(node), {node.name}}, outcomes);
    } else if (!node.cordoned) {
      run({scheduler_->cordon(node, outcome.target.reason), {node.name}}, outcomes);
    }
    if (outcome.is_open()) cordoned.push_back(node);
  }
  if (action != Action::replace) return;
  for (const Call& call : scheduler_->replace(cordoned)) run(call, outcomes);
}

void Fleet::run(const Call& call, std::vector<Outcome>& outcomes) const {
  Call::Failures failures;
  bool may_yet_happen = false;
  try {
    if (mode_ == Mode::execute) {
      const std::string output = output_of(call.command, settings_.timeout);
      if (call.failures) failures = call.failures(output);
    }
  } catch (const RunError& error) {
    may_yet_happen = dynamic_cast<const ProgramTimedOut*>(&error) != nullptr;
    for (const std::string& name : call.nodes) failures[name] = error.what();
  }
  for (Outcome& outcome : outcomes) {
    const std::string& name = outcome.node.name;
    if (!outcome.is_open() || std::ranges::count(call.nodes, name) == 0) continue;
    outcome.commands.push_back(call.command);
    if (!failures.contains(name)) continue;
    outcome.close(Result::failed, failures[name]);
    outcome.may_yet_happen = may_yet_happen;
    outcome.untouched =
        outcome.action != Action::uncordon && !may_yet_happen && is_in_service(name);
  }
}

bool Fleet::is_in_service(const std::string& name) const {
  try {
    const std::optional<NodeState> node = scheduler_->look_up(name);
    return node && !node->cordoned && !node->being_replaced;
  } catch (const RunError&) {
    return false;
  }
}

}  // namespace ringfault::cluster
