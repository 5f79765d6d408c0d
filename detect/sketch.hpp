#pragma once

#include <array>

#include "ringfault/train/replica.hpp"

namespace ringfault {

// The unit of rounding in fp32.
inline constexpr double kRoundoff = 0x1p-24;

// A flat tensor cut into segments, with the sum of each and the sum of its magnitudes. Unlike a
// fingerprint it is linear, and it changes little when the tensor does. Each number is within two
// roundings of the segment's magnitude.
struct Sketch {
  static constexpr int kSegments = 64;

  // The largest difference in a segment, relative to its magnitude.
  double distance_to(const Sketch& other) const;

  std::array<float, kSegments> sums{}, magnitudes{};
};

// For tensors with an element for each parameter.
class Sketcher {
 public:
  Sketcher(DeviceMemory& memory, const TrainingPlan& plan);

  Sketch operator()(Device& device, Tensor tensor) const;

 private:
  std::int64_t width_, rows_per_segment_;
  Tensor rows_, segments_;
};

}  // namespace ringfault
