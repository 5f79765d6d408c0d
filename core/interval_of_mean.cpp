#include <boost/math/distributions/students_t.hpp>

#include <numeric>

#include "ringfault/core/statistics.hpp"

namespace ringfault {

Interval interval_of_mean(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  const double half = quantile(boost::math::students_t(count - 1), 0.975) *
                      std::sqrt(squares / (count - 1) / count);
  return {mean - half, mean + half};
}

}  // namespace ringfault
