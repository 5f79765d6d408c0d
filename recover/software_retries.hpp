#pragma once

#include <algorithm>
#include <cstdint>

#include "ringfault/core/ids.hpp"

namespace ringfault {

// Counts the rollbacks for a fault in the software. They are free while the job makes progress.
struct SoftwareRetries {
  // A fault that keeps the job from getting any further in this many tries ends it all the same.
  static constexpr std::int64_t kMostWithoutProgress = 100;

  bool has_room(std::int64_t most) const {
    return (passes || repeats < most) && without_progress < kMostWithoutProgress;
  }

  // Counts the rollback for an alarm in `step`, and returns whether it is allowed. `outcome` tells
  // one way of going wrong from another. `most` limits a fault that goes wrong alike every time.
  bool take(Step step, std::uint64_t outcome, std::int64_t most) {
    passes = passes || (furthest > 0 && (step != furthest || outcome != last_outcome));
    if (step > furthest) without_progress = 0;
    furthest = std::max(furthest, step);
    last_outcome = outcome;
    const bool allowed = has_room(most) && most > 0;
    ++repeats;
    ++without_progress;
    return allowed;
  }

  // Whether two tries have differed, so that a further one may pass.
  bool passes = false;
  std::int64_t repeats = 0, without_progress = 0;
  // The latest step that has had such an alarm.
  Step furthest = 0;
  std::uint64_t last_outcome = 0;
};

}  // namespace ringfault
