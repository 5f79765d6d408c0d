#include "ringfault/sim/link_stalls.hpp"

#include <cmath>

namespace ringfault::sim {

void add_periodic_stalls(int hop, std::int64_t ring_steps, const DegradedLink& link, Window window,
                         link::LinkTally& tally, std::vector<Stall>& stalls) {
  const Duration length = link.degradation->stall;
  const Duration every = link.degradation->every;
  // Links do not stall in time with each other.
  const double offset = link.stream(Purpose::link_episodes).uniform({.index = 1});
  const auto first = static_cast<std::int64_t>(std::floor(window.start / every - offset));
  for (std::int64_t number = first;; ++number) {
    const Duration time = every * (static_cast<double>(number) + offset);
    if (time > window.end) return;
    const Duration left = length - std::max(Duration(0), window.start - time);
    if (time <= window.idle_since || number < 0 || left <= Duration(0)) continue;
    const double share = std::max(0.0, (time - window.start) / (window.end - window.start));
    const auto step = static_cast<std::int64_t>(share * static_cast<double>(ring_steps));
    stalls.push_back({hop, std::min(step, ring_steps - 1), left.count()});
    tally.counters.stall_seconds += left.count();
  }
}

}  // namespace ringfault::sim
