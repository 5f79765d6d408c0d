#pragma once

#include <memory>
#include <vector>

#include "ringfault/link/model/degradation.hpp"
#include "ringfault/sim/busy_spells.hpp"
#include "ringfault/sim/topology.hpp"

namespace ringfault::sim {

// A link with an entry of [[links]]. The entry's times are on the *undisturbed clock*: the steps
// before, times a clean step. So what a link does in a step does not depend on earlier steps.
struct DegradedLink {
  // Whether it has started, and is in a bad episode.
  bool is_bad(Step step, Duration clean_step) const;
  RandomStream stream(Purpose purpose) const { return {seed, purpose, identity}; }

  // Ports.
  Rank from = 0, to = 0;
  std::shared_ptr<const link::Degradation> degradation;
  std::shared_ptr<const BusySpells> busy;
  std::uint64_t seed = 0, identity = 0;
};

std::vector<DegradedLink> read_links(const Table& root, const Topology& topology,
                                     const BusySpells& busy, std::uint64_t seed,
                                     std::vector<std::string>& notes);

}  // namespace ringfault::sim
