#include "ringfault/link/doctor/tail_bound.hpp"

#include <algorithm>
#include <cmath>

namespace ringfault::doctor {
namespace {

struct Bucket {
  double value = 0, count = 0;
};

// Values of like size together, in units of their root mean square.
std::vector<Bucket> buckets_of(const Track& values, const Track& source, double unit) {
  constexpr int kSizes = 32, kSmallest = -10;
  std::vector<Bucket> buckets(2 * kSizes);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(source[i])) continue;
    const double value = values[i] / unit;
    const int size =
        value == 0 ? 0 : std::clamp(std::ilogb(value * value) - kSmallest, 0, kSizes - 1);
    Bucket& bucket = buckets[2 * size + (value < 0 ? 1 : 0)];
    bucket = {bucket.value + value, bucket.count + 1};
  }
  std::erase_if(buckets, [](const Bucket& bucket) { return bucket.count == 0; });
  for (Bucket& bucket : buckets) bucket.value /= bucket.count;
  return buckets;
}

double chance_of(double sum, const std::vector<Bucket>& xs, const std::vector<Bucket>& ys) {
  double total = 0, lowest = 0, highest = 0;
  for (const auto [value, count] : ys) {
    total += count;
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  double best = 0;
  // The logarithm is convex in theta, so the search ends where it turns up.
  double theta = 0.1 / std::sqrt(total);
  for (int tries = 0; tries < 48 && best > -700; ++tries, theta *= 1.25) {
    double logarithm = -theta * sum;
    for (const Bucket& x : xs) {
      const double scale = theta * x.value, largest = scale * (scale > 0 ? highest : lowest);
      double mean = 0;
      for (const Bucket& y : ys) mean += y.count / total * std::exp(scale * y.value - largest);
      logarithm += x.count * (largest + std::log(mean));
    }
    if (logarithm > best) break;
    best = logarithm;
  }
  return std::exp(std::max(best, -700.0));
}

}  // namespace

double chance_of_products(double sum, const Track& x, const Track& y) {
  const Track across = centred(x, x), up = centred(y, y);
  const double unit_x = std::sqrt(dot(across, across) / static_cast<double>(known_in(x)));
  const double unit_y = std::sqrt(dot(up, up) / static_cast<double>(known_in(y)));
  return chance_of(sum / unit_x / unit_y, buckets_of(across, x, unit_x), buckets_of(up, y, unit_y));
}

}  // namespace ringfault::doctor
