#pragma once

#include <array>
#include <cstdint>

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

// A segment is summed in rows, since short rows give a GPU enough warps.
struct SketchShape {
  explicit SketchShape(std::int64_t elements);

  std::int64_t width = 0, rows_per_segment = 0;
};

}  // namespace ringfault
