#pragma once

#include <optional>

#include "ringfault/link/doctor/track.hpp"

namespace ringfault::doctor {

// One of several tracks that explain another together.
struct Regressor {
  Track track;
  // By how much its mean lies above the level of a sound link.
  double excess = 0;
};

// The standard errors on each side of a 95% interval.
inline constexpr double kDeviates = 1.96;

// A rise of the explained track, and its standard error.
struct Rise {
  double value = 0, error = 0;
};

struct PlaneFit {
  // What each regressor's excess adds to the explained track, and what all add together.
  std::vector<Rise> each;
  Rise all;
};

// Least squares, over the bins that all tracks know. A regressor that the earlier ones explain adds
// nothing. There is no fit if too few bins are known for so many regressors.
std::optional<PlaneFit> fit_plane(const std::vector<Regressor>& regressors, Track explained);

}  // namespace ringfault::doctor
