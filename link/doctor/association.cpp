#include "ringfault/link/doctor/association.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "ringfault/link/doctor/tail_bound.hpp"

namespace ringfault::doctor {
namespace {

constexpr std::ptrdiff_t kFewestShared = 12, kLongestMemory = 8, kPooled = 4;

// Levinson's recursion: the weights with which the last values best predict the next.
std::vector<double> predictor_of(const Track& track, std::ptrdiff_t order) {
  std::vector<double> covariances, weights;
  for (std::ptrdiff_t lag = 0; lag <= order; ++lag)
    covariances.push_back(lagged_dot(track, track, lag));
  double error = covariances[0];
  for (std::ptrdiff_t next = 1; next <= order && error > 0; ++next) {
    double reflection = covariances[next];
    for (std::ptrdiff_t i = 1; i < next; ++i) reflection -= weights[i - 1] * covariances[next - i];
    reflection /= error;
    const std::vector<double> before = weights;
    for (std::ptrdiff_t i = 1; i < next; ++i) weights[i - 1] -= reflection * before[next - i - 1];
    weights.push_back(reflection);
    error *= 1 - reflection * reflection;
  }
  return weights;
}

// What the predictor does not foresee. The edge of a gap is no surprise: it would be one in both.
Track surprises_of(const Track& track, const std::vector<double>& weights) {
  const Track values = centred(track, track);
  Track surprises(track.size(), kUnknown);
  std::size_t known_before = 0;
  for (std::size_t i = 0; i < track.size(); ++i) {
    known_before = std::isnan(track[i]) ? 0 : known_before + 1;
    if (known_before < 2) continue;
    surprises[i] = values[i];
    for (std::size_t back = 1; back <= weights.size(); ++back)
      surprises[i] -= weights[back - 1] * values[i - std::min(back, known_before - 1)];
  }
  return surprises;
}

// Bartlett's factor on the variance of a sum of products, for the memory that both still have.
double inflation_of(const Track& x, const Track& y, std::ptrdiff_t lags) {
  const double scale = dot(x, x) * dot(y, y);
  double factor = 1, largest = 1;
  // The far terms are mostly noise, which must not lower it.
  for (std::ptrdiff_t lag = 1; lag <= lags && scale > 0; ++lag) {
    factor += 2 * lagged_dot(x, x, lag) * lagged_dot(y, y, lag) / scale;
    largest = std::max(largest, factor);
  }
  return largest;
}

// The chance of such a sum if each product were as likely to have the other sign. A spell's two
// edges count as one.
double chance_by_signs(const Track& x, const Track& y, int lag) {
  double sum = 0, squares = 0;
  for (std::ptrdiff_t i = std::max(0, -lag); i < std::ssize(x) - std::max(0, lag); ++i) {
    sum += x[i] * y[i + lag];
    squares += x[i] * y[i + lag] * x[i] * y[i + lag];
  }
  return std::erfc(sum / std::sqrt(4 * squares)) / 2;
}

// Returns about the chance of such a correlation, among as many bins as are independent.
double fit_slope(const Track& x, const Track& y, Association& result) {
  const Track across = centred(x, y);
  Track up = centred(y, x);
  const double spread = dot(across, across), scatter = dot(up, up);
  if (spread == 0 || scatter == 0) return 1;
  result.slope = dot(across, up) / spread;
  result.correlation = result.slope * std::sqrt(spread / scatter);
  for (std::size_t i = 0; i < up.size(); ++i) up[i] -= result.slope * across[i];
  const auto known = static_cast<double>(std::min(known_in(x), known_in(y)));
  const double memory = inflation_of(across, up, std::min<std::ptrdiff_t>(32, std::ssize(x) / 4));
  result.slope_error = std::sqrt(memory * dot(up, up) / (known - 2) / spread);
  const double unexplained = std::max(0.0, 1 - result.correlation * result.correlation);
  return result.slope > 0 ? std::pow(unexplained, std::max(0.0, known / memory - 2) / 2) / 4 : 1;
}

// Readings are spread over bins that they do not line up with. That blurs a spike, and so steepens
// the slope on it; less so in wider bins. These are the means of what both tracks know.
Track pooled(const Track& track, const Track& beside) {
  Track both = track, result;
  for (std::size_t i = 0; i < both.size(); ++i)
    both[i] = std::isnan(beside[i]) ? kUnknown : both[i];
  for (std::size_t first = 0; first + kPooled <= both.size(); first += kPooled)
    result.push_back(mean_of(std::span(both).subspan(first, kPooled)));
  return result;
}

}  // namespace

// Both tracks go through the filter that leaves y without memory (Box and Jenkins' prewhitening),
// so that a long spell counts as its two edges and not as many independent bins.
std::optional<Association> associate(const Track& x, const Track& y, int most_lag) {
  if (x.size() != y.size()) return std::nullopt;
  const std::ptrdiff_t known = std::min(known_in(x), known_in(y));
  if (known < kFewestShared) return std::nullopt;
  const std::ptrdiff_t memory = std::min(kLongestMemory, known / 10);
  const std::vector<double> weights = predictor_of(centred(y, y), memory);
  const Track new_in_x = surprises_of(x, weights), new_in_y = surprises_of(y, weights);
  const Track across = centred(new_in_x, new_in_x), up = centred(new_in_y, new_in_y);
  if (!(dot(across, across) > 0 && dot(up, up) > 0)) return std::nullopt;

  const auto reach = static_cast<int>(std::min<std::ptrdiff_t>(most_lag, known / 6));
  Association result;
  const double variance = dot(across, across) * dot(up, up) / static_cast<double>(known);
  // About -2 ln(p), with the allowance for the lags.
  const auto merit = [&](double sum, int lag) {
    return sum * std::abs(sum) / variance - 2 * std::log(lags_counted(lag, reach));
  };
  double largest = lagged_dot(across, up, 0);
  for (int lag = -reach; lag <= reach; ++lag) {
    const double sum = lagged_dot(across, up, lag);
    if (merit(sum, lag) > merit(largest, result.lag))
      std::tie(largest, result.lag) = std::pair(sum, lag);
  }
  const Track aligned = shifted(y, result.lag);
  const double by_levels = fit_slope(x, aligned, result);
  if (known >= kPooled * 2 * kFewestShared) {
    Association coarse;
    fit_slope(pooled(x, aligned), pooled(aligned, x), coarse);
    std::tie(result.slope, result.slope_error) = std::pair(coarse.slope, coarse.slope_error);
  }
  if (largest <= 0) return result;
  const double by_edges = std::pow(chance_of_products(largest, new_in_x, new_in_y),
                                   1 / inflation_of(across, up, memory));
  // Tracks that both change on the minute have their edges together, related or not. So the edges
  // must also agree in direction, or the levels must agree.
  const double by_agreement = 2 * std::min(by_levels, chance_by_signs(across, up, result.lag));
  result.p_value =
      std::min(1.0, lags_counted(result.lag, reach) * std::max(by_edges, by_agreement));
  return result;
}

}  // namespace ringfault::doctor
