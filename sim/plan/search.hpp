#pragma once

#include <vector>

#include "ringfault/core/thread_pool.hpp"
#include "ringfault/sim/plan/job.hpp"

namespace ringfault::planning {

// The intervals that a search must leave as they are.
struct Fixed {
  bool checkpoint = false;
  // By check.
  std::vector<bool> checks;
};

// The intervals of the least Forecast::cost that it finds. A check may be dropped, and those that
// run are nested. It descends from `given`, from all checks in every step, and from the best so far
// without each of its checks in turn, so it is never worse than a `given` that is nested.
Intervals best_intervals(const Job& job, const Intervals& given, const Fixed& fixed,
                         ThreadPool& pool);

// One descent, for a job that is close to the one that `start` is best for.
Intervals improved_intervals(const Job& job, const Intervals& start, const Fixed& fixed);

}  // namespace ringfault::planning
