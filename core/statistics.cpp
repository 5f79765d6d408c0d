#include "ringfault/core/statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ringfault/core/random.hpp"

namespace ringfault {
namespace {

constexpr double kZ95 = 1.959963984540054;

}  // namespace

Interval wilson_interval(double successes, double trials) {
  if (trials == 0) return {0, 1};
  const double pull = kZ95 * kZ95;
  const double centre = (successes + pull / 2) / (trials + pull);
  const double half =
      kZ95 * std::sqrt(successes * (trials - successes) / trials + pull / 4) / (trials + pull);
  return {successes == 0 ? 0 : centre - half, successes == trials ? 1 : centre + half};
}

LineFit fit_line(std::span<const WeightedPoint> points) {
  WeightedPoint sum{0, 0, 0};
  for (const auto& [x, y, weight] : points)
    sum = {sum.x + weight * x, sum.y + weight * y, sum.weight + weight};
  const double mean_x = sum.x / sum.weight;
  const double mean_y = sum.y / sum.weight;
  double xx = 0;
  double xy = 0;
  double yy = 0;
  for (const auto& [x, y, weight] : points) {
    xx += weight * (x - mean_x) * (x - mean_x);
    xy += weight * (x - mean_x) * (y - mean_y);
    yy += weight * (y - mean_y) * (y - mean_y);
  }
  return {mean_y - xy / xx * mean_x, xy / xx, yy > 0 ? xy * xy / (xx * yy) : 1};
}

StreamMedian::StreamMedian(std::size_t capacity) : capacity_(capacity) {
  sample_.reserve(capacity);
}

void StreamMedian::add(double value) {
  ++seen_;
  if (sample_.size() < capacity_) {
    sample_.push_back(value);
    return;
  }
  // A reservoir, since keeping every nth step would beat against checks that run every nth step.
  const auto slot =
      static_cast<std::size_t>(RandomStream(0, Purpose::sampling).below(seen_, {.index = seen_}));
  if (slot < capacity_) sample_[slot] = value;
}

std::optional<double> StreamMedian::value() const {
  if (sample_.empty()) return std::nullopt;
  std::vector<double> sorted = sample_;
  std::sort(sorted.begin(), sorted.end());
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

}  // namespace ringfault
