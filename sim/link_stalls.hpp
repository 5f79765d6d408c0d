#pragma once

#include <vector>

#include "ringfault/net/link/port_counters.hpp"
#include "ringfault/sim/degraded_link.hpp"

// What a degraded link does to the chunks of one hop in one phase.
namespace ringfault::sim {

struct Traffic {
  int hop = 0;
  std::int64_t ring_steps = 0;
  double chunk_bytes = 0;
  // Whether each chunk but the last is followed at once by the next.
  bool pipelined = false;
};

struct LinkTally {
  link::PortCounters counters;
  // Blocks or bits that took frames with them.
  double losses = 0;
};

// Losses fall on the stream at random, and the draw skips from one to the next.
void draw_losses(const Traffic& traffic, const Degradation::Errors& errors,
                 const link::Network& network, RandomSequence& random, LinkTally& tally,
                 std::vector<Stall>& stalls);

struct ExpectedLosses {
  double struck_chunks = 0;
  double losses = 0;
  // To first order.
  double timeouts = 0;
};

ExpectedLosses expect_losses(const Traffic& traffic, const Degradation::Errors& errors,
                             const link::Network& network);

// On the undisturbed clock: a phase, and when its links last carried anything.
struct Window {
  Duration idle_since, start, end;
};

// A stall while the link is idle costs only what is left of it when the phase starts.
void add_periodic_stalls(const Traffic& traffic, const DegradedLink& link, Window window,
                         LinkTally& tally, std::vector<Stall>& stalls);

}  // namespace ringfault::sim
