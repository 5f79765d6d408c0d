#pragma once

#include <string>
#include <vector>

#include "ringfault/sim/check_settings.hpp"
#include "ringfault/sim/topology.hpp"
#include "ringfault/sim/workload.hpp"

namespace ringfault::sim {

// One run of a check: it computes, then sends its messages, and the step waits for both.
struct CheckCost {
  // Of a fault that fires in each piece of a GPU's work with this probability: the mean steps from
  // its start to the alarm.
  double mean_latency(double probability) const;

  std::string name;
  Step every = 1;
  // The faults that it can find at all.
  std::string sees;
  // 0 if it finds what any earlier step left behind. Else it finds only what goes wrong in its own
  // step, in this many pieces of the bad GPU's work.
  int chances = 0;
  Duration compute{0};
  std::vector<Phase> messages;
  // Where `compute` comes from.
  std::string basis;
  CheckSettings settings;
};

std::vector<std::string> costed_checks();

// Only those that [checks] names. Reads the keys of [sim] that say what checks cost.
std::vector<CheckCost> read_check_costs(const Table& root, const Topology& topology,
                                        const Workload& workload, std::vector<std::string>& notes);

}  // namespace ringfault::sim
