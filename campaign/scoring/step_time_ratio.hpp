#pragma once

#include "ringfault/core/statistics.hpp"

namespace ringfault {

// A step's mean time with a check, over that without.
struct StepTimeRatio {
  // The same check, if it runs only this share of the time.
  StepTimeRatio part(double share) const {
    const auto scaled = [&](double whole) { return 1 + (whole - 1) * share; };
    return {scaled(ratio), {scaled(interval.low), scaled(interval.high)}};
  }
  // With another check too.
  StepTimeRatio plus(const StepTimeRatio& other) const {
    return {ratio + other.ratio - 1,
            {interval.low + other.interval.low - 1, interval.high + other.interval.high - 1}};
  }

  double ratio = 1;
  Interval interval{1, 1};
};

}  // namespace ringfault
