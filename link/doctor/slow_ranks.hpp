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
//
// A slow rank is behind the other ranks' median, in all steps or in a stretch. Among 8 ranks or
// more it must also be five standard deviations from them. To show that takes about 10 steps among
// 4 ranks and 20 among 4,096, and twice as many for a stretch.
//
// A pausing rank pauses four times as often as the others. To show that takes about 10 pauses among
// 2 ranks, 6 among 4, and 3 among 64. Pauses in every n-th step are reported as scheduled work.
SlowRanks find_slow_ranks(const Settings& settings, const Delays& delays, double step_seconds);

}  // namespace ringfault::doctor
