#pragma once

#include <cstdint>

#include "ringfault/cluster/json_lines.hpp"
#include "ringfault/cluster/scheduler.hpp"

namespace ringfault::cluster {

enum class Action : std::uint8_t { cordon, replace, uncordon, admit, status };

enum class Result : std::uint8_t {
  // Nothing stands in its way, and it has not ended.
  started,
  dry_run,
  done,
  already,
  // No node, or more than one, answers to the target.
  unresolved,
  // By one of our own rules.
  refused,
  failed,
  failed_selftest,
};

const char* name_of(Action action);
const char* name_of(Result result);

// A machine as far as the caller knows it.
struct Target {
  // For messages: a name, a GPU's UUID, or "node 2".
  std::string label;
  // The scheduler must know exactly one of these.
  std::vector<std::string> names;
  // Why there are no names, if so.
  std::string doubt;
  // One line for the scheduler to show, and all the rest for the log.
  std::string reason;
  Json evidence = Json::object();
};

// What became of an action on one target.
struct Outcome {
  Action action = Action::cordon;
  Target target;
  // As it was before. Its name is empty if the target was not resolved.
  NodeState node;
  Result result = Result::started;
  std::string detail;
  // Those that were run, or in a dry run would be.
  std::vector<CommandLine> commands;
  // It failed, and the node is known to be in service still.
  bool untouched = false;
  // It failed by giving no answer, and may have taken effect all the same.
  bool may_yet_happen = false;

  bool is_open() const { return result == Result::started; }
  bool succeeded() const;
  void close(Result end, std::string why = "");

  // "cordon gpu-7: refused: ..."
  std::string summary() const;
  Json to_json() const;
};

}  // namespace ringfault::cluster
