#include "ringfault/detect/vote/sketch.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ringfault {

double Sketch::distance_to(const Sketch& other) const {
  double largest = 0;
  for (int i = 0; i < kSegments; ++i) {
    const bool finite = std::isfinite(magnitudes[i]);
    if (finite != std::isfinite(other.magnitudes[i]))
      return std::numeric_limits<double>::infinity();
    const double scale = std::max(magnitudes[i], other.magnitudes[i]);
    if (!finite || scale == 0) continue;
    largest = std::max({largest, std::abs(double{sums[i]} - other.sums[i]) / scale,
                        std::abs(double{magnitudes[i]} - other.magnitudes[i]) / scale});
  }
  return largest;
}

SketchShape::SketchShape(std::int64_t elements) {
  constexpr std::int64_t kWidest = 4096;
  const std::int64_t segment = (elements - 1) / Sketch::kSegments + 1;
  width = std::min(segment, kWidest);
  rows_per_segment = (segment - 1) / width + 1;
}

}  // namespace ringfault
