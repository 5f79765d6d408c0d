#pragma once

#include <limits>
#include <span>
#include <vector>

namespace ringfault::doctor {

// A quantity by bin of time.
using Track = std::vector<double>;
inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

std::ptrdiff_t known_in(const Track& track);
// Of the bins that are known, and unknown without any.
double mean_of(std::span<const double> track);
// Less its mean, and 0 where it or `beside` is unknown. Rounding is not taken for variation.
Track centred(const Track& track, const Track& beside);
// result[i] = track[i + lag]
Track shifted(const Track& track, int lag);
// In bins that are up to four times as long. Counters that are read a step late make a slope too
// low, and less so in longer bins.
Track coarser(const Track& track);

// These two are for centred tracks. The second is the sum of x[i] y[i + lag].
double dot(std::span<const double> one, std::span<const double> other);
double lagged_dot(std::span<const double> x, std::span<const double> y, std::ptrdiff_t lag);

// Pearson's, over the bins that both know; 0 if either is flat.
double correlation_of(const Track& x, const Track& y);
// What is left of `track` after a parabola in `cause` is fitted to it.
Track regress_out(const Track& cause, const Track& track);

}  // namespace ringfault::doctor
