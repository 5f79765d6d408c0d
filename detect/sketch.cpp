#include "ringfault/detect/sketch.hpp"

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

// Short rows give a GPU enough warps.
Sketcher::Sketcher(DeviceMemory& memory, const TrainingPlan& plan) {
  constexpr std::int64_t kWidest = 4096;
  const std::int64_t segment = (plan.layout.parameter_count - 1) / Sketch::kSegments + 1;
  width_ = std::min(segment, kWidest);
  rows_per_segment_ = (segment - 1) / width_ + 1;
  rows_ = memory.allocate(DType::f32, 2 * Sketch::kSegments * rows_per_segment_);
  segments_ = memory.allocate(DType::f32, 4 * Sketch::kSegments);
}

Sketch Sketcher::operator()(Device& device, Tensor tensor) const {
  device.run(
      op::Checksum{.matrix = tensor, .out = rows_, .rows = rows_.count / 2, .columns = width_});
  device.run(op::Checksum{.matrix = rows_,
                          .out = segments_,
                          .rows = 2 * Sketch::kSegments,
                          .columns = rows_per_segment_});
  return device.read<Sketch>(segments_.slice(0, 2 * Sketch::kSegments));
}

}  // namespace ringfault
