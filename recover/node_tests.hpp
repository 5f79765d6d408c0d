#pragma once

#include "ringfault/recover/rerunner.hpp"

namespace ringfault {

// Finds out whether an alarm depends on a node, by running its step with that node and without.
// Each call leaves the trainer on the nodes that it had, in no particular state.
class NodeTests {
 public:
  struct Result {
    // The node without which the alarm stops coming.
    std::optional<Node> culprit;
    // The control is that node's.
    Retest retest;
    // Whether the alarm came again without each of the candidates.
    bool comes_without_each = false;
  };

  NodeTests(Trainer& trainer, Checkpoints& checkpoints, const BareDevices& devices,
            const CheckConfig& check, Step step)
      : trainer_(trainer),
        checkpoints_(checkpoints),
        devices_(devices),
        check_(check),
        step_(step) {}

  // The trainer's placement with spares, or else guests, for these nodes. Nothing if none is left.
  std::optional<Placement> placement_without(const std::vector<Node>& nodes) const;

  // Leaves each candidate out in turn. Only an alarm that names one of `ranks` counts, or any alarm
  // if there are none.
  Result find_culprit(const std::vector<Node>& candidates, const std::vector<Rank>& ranks,
                      TryLimits limits) const;

 private:
  Trainer& trainer_;
  Checkpoints& checkpoints_;
  const BareDevices& devices_;
  const CheckConfig& check_;
  Step step_;
};

}  // namespace ringfault
