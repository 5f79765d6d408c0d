#pragma once

#include "ringfault/link/doctor/rank_delays.hpp"
#include "ringfault/link/doctor/settings.hpp"

namespace ringfault::doctor {

struct SlowRanks {
  // The one that lost most time comes first.
  std::vector<SlowRank> ranks;
  // How many ranks pause at different times, if that costs enough and no rank stands out.
  int pausing = 0;
  // The rank that loses most time in pauses that are too few to rule out chance.
  std::optional<SlowRank> by_chance;
  // Whether a rank that was slow in every step would have been found.
  bool has_enough_steps = false;
};

// The ranks whose delays are beyond chance, and cost enough of a step of `step_seconds`.
SlowRanks find_slow_ranks(const Settings& settings, const Delays& delays, double step_seconds);

}  // namespace ringfault::doctor
