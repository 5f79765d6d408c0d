#pragma once

#include <vector>

#include "ringfault/sim/degraded_link.hpp"

// What a link's periodic stalls do to the chunks of one hop in one phase.
namespace ringfault::sim {

// On the undisturbed clock: a phase, and when its links last carried anything.
struct Window {
  Duration idle_since, start, end;
};

// A stall while the link is idle costs only what is left of it when the phase starts.
void add_periodic_stalls(int hop, std::int64_t ring_steps, const DegradedLink& link, Window window,
                         link::LinkTally& tally, std::vector<Stall>& stalls);

}  // namespace ringfault::sim
