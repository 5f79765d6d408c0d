#pragma once

#include <algorithm>

#include "ringfault/detect/scoring/audit.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// An AskNode that runs on a trainer. `digest` turns a gradient's Summary into a ballot's value.
inline auto ask_through(Trainer& trainer, Step step, std::uint64_t (*digest)(const Summary&)) {
  return [&trainer, step, digest](int distance, const std::vector<Rank>& owners) {
    std::vector<Summary> summaries;
    trainer.recompute(
        step, distance,
        [&](Rank rank) { return std::find(owners.begin(), owners.end(), rank) != owners.end(); },
        summaries);
    std::vector<std::uint64_t> values(summaries.size());
    std::transform(summaries.begin(), summaries.end(), values.begin(), digest);
    return values;
  };
}

}  // namespace ringfault
