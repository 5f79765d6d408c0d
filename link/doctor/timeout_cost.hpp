#pragma once

#include "ringfault/link/doctor/timeline.hpp"

namespace ringfault::doctor {

// The share of a job's time that some senders' timeouts take, and its 95% interval.
struct TimeoutShare {
  // A fit to rates a second fails from here on, because a longer step then lowers the rate.
  bool is_large() const { return estimate >= 0.2; }

  double estimate = 0;
  // It reaches 1 if the steps do not show how long a step without timeouts would take.
  Interval interval;
};

// `counts` has the timeouts of one link each, and the steps follow them by `lag` bins. There is no
// result if too few bins know both.
std::optional<TimeoutShare> timeout_share(const Timeline& timeline, const Diagnosis& diagnosis,
                                          std::span<const readers::Count* const> counts, int lag);

}  // namespace ringfault::doctor
