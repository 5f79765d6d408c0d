#pragma once

#include "ringfault/detect/catalog/catalog.hpp"
#include "ringfault/sim/topology.hpp"
#include "ringfault/sim/workload.hpp"

namespace ringfault::sim {

// Work that is added to a step: each GPU computes, then sends its messages, and the step waits.
struct StepWork {
  Duration compute{0};
  std::vector<Phase> messages;
  // What each GPU scans, what it tells all other ranks, and the size of the sketches that it passes
  // to single ranks.
  double scanned_bytes = 0, gathered_bytes = 0, passed_bytes = 0;
};

// One run of a check, without the measurements that another check takes in the same steps.
struct CheckCost : CheckSettings, StepWork {
  // The mean steps from a fault's start to its alarm, if it fires in each piece of a GPU's work
  // with this probability.
  double mean_latency(double probability) const;

  // In how many pieces of the bad GPU's work a run can see a firing of its own step. It is 0 for a
  // check that sees what any earlier step has left behind.
  int chances() const;

  // Where `compute` comes from.
  std::string basis;
};

struct CheckCosts {
  std::vector<CheckCost> checks;
  // What the ledger of [recovery] adds to every step. It is nothing if a check takes the same
  // measurement in every step.
  StepWork ledger;
};

// Of the checks that [checks] names. It reads the keys of [sim] that say what they cost.
// With `intervals_may_change`, a check relies only on measurements that every plan takes in every
// step.
CheckCosts read_check_costs(const Table& root, const Topology& topology, const Workload& workload,
                            bool intervals_may_change, std::vector<std::string>& notes);

}  // namespace ringfault::sim
