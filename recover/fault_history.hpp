#pragma once

#include <string>
#include <vector>

#include "ringfault/detect/monitor.hpp"

namespace ringfault {

// Where each alarm's fault has shown so far. A fault in a GPU stays on that GPU, so one that shows
// on a second device is in the software, and the blame of the first must be withdrawn.
class FaultHistory {
 public:
  // One node that a check blamed.
  struct Sighting {
    std::string check;
    std::vector<std::string> tensors;
    std::vector<Rank> ranks;
    Node node = 0;
    // Whether the node is blamed for it now, and whether retests made that blame certain.
    bool stands = false, proven = false;
    // Whether the same fault is known to have shown on another node.
    bool in_software = false;
  };

  // Whether the alarm is like one whose fault is known to be in the software.
  bool is_software(const Alarm& alarm) const;
  // The other nodes on which the alarm's fault has shown, without retests having proven them bad.
  std::vector<Node> other_nodes(const Alarm& alarm) const;
  // Whether the alarm's one node has far more than its share of the sightings, in a job of that
  // many nodes. A bad GPU can hide behind a defect in the software.
  bool stands_out(const Alarm& alarm, int nodes) const;

  // Records an alarm whose blame stands.
  void blame(const Alarm& alarm, bool proven);
  // Records an alarm whose fault has also shown on another node. `same_ranks` says that it was in
  // the work of the alarm's own ranks. Returns the nodes whose earlier blame is thereby withdrawn.
  std::vector<Node> clear(const Alarm& alarm, bool same_ranks);

  struct State {
    std::vector<Sighting> sightings;
    // The ranks whose work has gone wrong on two nodes.
    std::vector<Rank> followed_ranks;
  };
  State& state() { return state_; }

 private:
  void add(const Alarm& alarm, Sighting sighting);

  State state_;
};

}  // namespace ringfault
