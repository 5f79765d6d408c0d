#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace ringfault {

// Always 95%.
struct Interval {
  double low = 0, high = 0;
};

Interval wilson_interval(double successes, double trials);

// Of what independent values average to, by Student's t. It needs two of them.
Interval interval_of_mean(std::span<const double> values);

struct WeightedPoint {
  double x = 0, y = 0;
  double weight = 1;
};

struct LineFit {
  double intercept = 0, slope = 0;
  double r_squared = 0;
};

// By least squares. Two of the x must differ.
LineFit fit_line(std::span<const WeightedPoint> points);

// The median of a stream in bounded memory: exact up to `capacity` values, and from then on that
// of a uniform sample of them.
class StreamMedian {
 public:
  explicit StreamMedian(std::size_t capacity = 8192);

  void add(double value);
  std::optional<double> value() const;

 private:
  std::size_t capacity_;
  std::int64_t seen_ = 0;
  std::vector<double> sample_;
};

}  // namespace ringfault
