#pragma once

#include <string>
#include <vector>

#include "ringfault/detect/monitor.hpp"

namespace ringfault {

// The blame of one node for the alarm of one step, which turned out to be wrong.
struct Withdrawal {
  Node node = 0;
  Step step = 0;
  // The scheduler's names for the machine that was that node then, where they are known.
  std::vector<std::string> names;
};

// Where each alarm's fault has shown so far. A fault in a GPU stays on that GPU, so one that shows
// on a second device is in the software, and the blame of the first must be withdrawn.
class FaultHistory {
 public:
  static constexpr Node kNobody = -1;

  // One node that a check blamed, or an alarm that blamed nobody.
  struct Occurrence {
    std::string check;
    std::vector<std::string> tensors;
    std::vector<Rank> ranks;
    Node node = kNobody;
    Step step = 0;
    // Whether the node is blamed for it now, and whether retests made that blame certain.
    bool stands = false, proven = false;
    // Whether the same fault is known to have shown on another node.
    bool in_software = false;
    // Whether the node had a long retest at this alarm.
    bool retested = false;
  };

  // These look only at occurrences that are like the alarm, and that no retest has proven.
  bool has_seen(const Alarm& alarm) const;
  bool is_software(const Alarm& alarm) const;
  std::vector<Node> other_nodes(const Alarm& alarm) const;
  // Those whose blame stands.
  std::vector<Node> blamed_nodes(const Alarm& alarm) const;
  // Whether a node of the alarm has more than its share of them in a job of that many nodes, and
  // twice as many as at its last long retest. A bad GPU can hide behind a race.
  bool stands_out(const Alarm& alarm, Node node, int nodes) const;
  // Whether the work of one of these ranks has been blamed on another node than this.
  bool has_shown_elsewhere(const std::vector<Rank>& ranks, Node node) const;

  // Records the alarm as an occurrence with these flags.
  void add(const Alarm& alarm, Occurrence occurrence);
  // Records that a blamed node stays in the job.
  void keep(Node node);
  // Makes the node's blame for earlier alarms like this one certain.
  void prove(const Alarm& alarm, Node node);
  // Ends the blame for the earlier alarms like this one. With `in_software`, the fault is from now
  // on known to be there. Without it, only the blame for the work of the alarm's ranks ends.
  std::vector<Withdrawal> withdraw(const Alarm& alarm, bool in_software);

  struct State {
    std::vector<Occurrence> occurrences;
  };
  State& state() { return state_; }

 private:
  State state_;
};

}  // namespace ringfault
