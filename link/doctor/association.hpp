#pragma once

#include <optional>

#include "ringfault/link/doctor/track.hpp"

// Whether one track rises when another does. Tracks have gaps, spikes and long spells, and each of
// those makes the textbook test of a correlation see one where there is none.
namespace ringfault::doctor {

struct Association {
  // In bins; above 0, y follows x.
  int lag = 0;
  double correlation = 0;
  // Of y on x.
  double slope = 0, slope_error = 0;
  // A cautious estimate, that allows for the lags tried.
  double p_value = 1;
};

// The factor on a p-value for having tried all lags up to `reach`. Clocks usually agree, so the lag
// 0 gets half of the false alarms, and the other lags share the rest.
inline double lags_counted(int lag, int reach) {
  return reach == 0 ? 1 : (lag == 0 ? 2 : 4.0 * reach);
}

// Nothing if either is flat, or they share too few bins.
std::optional<Association> associate(const Track& x, const Track& y, int most_lag);

}  // namespace ringfault::doctor
