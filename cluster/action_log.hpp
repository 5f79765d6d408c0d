#pragma once

#include <map>
#include <optional>

#include "ringfault/cluster/outcome.hpp"

namespace ringfault::cluster {

enum class Mode : bool { dry_run, execute };

// Every action with its evidence, and from those of the last 24 hours the cap's count. An action
// is written before it begins, so one that a crash cuts short counts too.
class ActionLog {
 public:
  struct Recent {
    // To take the node out. After one, more can be done to the node at no cost to the cap.
    std::int64_t attempts = 0;
    // When its replacement was asked for, unless a node of its name has been admitted since.
    std::optional<std::string> replaced_at;
    // Whether that request was answered.
    bool certain = false;
  };

  // To execute, it holds the lock for as long as it lives, so that two jobs cannot both take the
  // cap's last node. In a dry run it reads the file if there is one, and records only in memory.
  ActionLog(const Settings& settings, Mode mode);

  void record(const Outcome& outcome);

  std::int64_t nodes_taken_out() const;
  // What the last 24 hours have done to the node.
  Recent recent(const NodeState& node) const;

 private:
  void count(const Json& entry);

  std::string scheduler_;
  std::optional<JsonLines> file_;
  // By name and instance id.
  std::map<std::pair<std::string, std::string>, Recent> recent_;
  // On Slurm a replacement has the old name, and taking that out is one more node.
  std::int64_t taken_out_and_admitted_ = 0;
};

}  // namespace ringfault::cluster
