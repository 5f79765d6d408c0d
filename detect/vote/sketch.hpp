#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ringfault {

// The unit of rounding in fp32.
inline constexpr double kRoundoff = 0x1p-24;

// A flat tensor cut into segments, with the sum and the norm of each. Unlike a fingerprint, the
// sums are linear, and change little when the tensor does.
struct Sketch {
  // With `random` signs, each element is added with a fixed sign that depends on its position, and
  // the norm is the root of the summed squares. Rounding errors then add up as independent ones do,
  // even if they are all alike. With `none`, the norm is the sum of the magnitudes.
  enum class Signs : bool { none, random };
  struct Segment {
    float sum = 0, norm = 0;
  };

  // For random signs. If every element differs by a share t of its value, the distance is at most
  // about t, whatever the tensor's size. Missing segments count as zeros.
  double distance_to(const Sketch& other) const;

  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(segments)); }

  std::vector<Segment> segments;
};

// How a tensor is cut. A small tensor has 64 segments. A large tensor has more, since the rounding
// errors in a longer segment would hide a larger fault.
struct SketchShape {
  static constexpr std::int64_t kFewestSegments = 64, kLongestSegment = 1 << 20;

  explicit SketchShape(std::int64_t elements);

  std::int64_t segment_length() const { return width * rows_per_segment; }

  // A segment is summed in rows, since short rows give a GPU enough warps.
  std::int64_t width = 0, rows_per_segment = 0, segments = 0;
};

}  // namespace ringfault
