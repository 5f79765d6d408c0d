#include "ringfault/detect/vote/sketch.hpp"

#include <algorithm>
#include <cmath>

namespace ringfault {
namespace {

// A sum with random signs lies within about this many times the norm of its terms.
constexpr double kReachOfASum = 4;

Sketch::Segment segment_of(const Sketch& sketch, std::int64_t index) {
  return index < std::ssize(sketch.segments) ? sketch.segments[index] : Sketch::Segment();
}

bool is_finite(Sketch::Segment segment) {
  return std::isfinite(segment.sum) && std::isfinite(segment.norm);
}

// A segment may hold almost nothing, as for an expert that got one token, and rounding can change
// all of it. So no segment's scale is below the root mean square of the norms in its part.
double distance_in_part(const Sketch& one, const Sketch& other, std::int64_t first,
                        std::int64_t end) {
  double squares = 0;
  for (std::int64_t i = first; i < end; ++i) {
    const Sketch::Segment a = segment_of(one, i), b = segment_of(other, i);
    if (is_finite(a) != is_finite(b)) return HUGE_VAL;
    const double norm = is_finite(a) ? std::min(a.norm, b.norm) : 0;
    squares += norm * norm;
  }
  const double least_scale = std::sqrt(squares / static_cast<double>(end - first));
  double largest = 0;
  for (std::int64_t i = first; i < end; ++i) {
    const Sketch::Segment a = segment_of(one, i), b = segment_of(other, i);
    const double scale = std::max<double>({a.norm, b.norm, least_scale});
    if (!is_finite(a) || scale == 0) continue;
    largest = std::max({largest, std::abs(double{a.sum} - b.sum) / (kReachOfASum * scale),
                        std::abs(double{a.norm} - b.norm) / scale});
  }
  return largest;
}

std::int64_t pieces_in(std::int64_t count, std::int64_t piece) {
  return (count + piece - 1) / piece;
}

}  // namespace

double Sketch::distance_to(const Sketch& other) const {
  const std::int64_t count = std::max(std::ssize(segments), std::ssize(other.segments));
  const std::int64_t part = pieces_in(count, SketchShape::kFewestSegments);
  double largest = 0;
  for (std::int64_t first = 0; first < count; first += part)
    largest =
        std::max(largest, distance_in_part(*this, other, first, std::min(first + part, count)));
  return largest;
}

SketchShape::SketchShape(std::int64_t elements) {
  constexpr std::int64_t kWidest = 4096;
  elements = std::max<std::int64_t>(1, elements);
  const std::int64_t length = std::min(pieces_in(elements, kFewestSegments), kLongestSegment);
  width = std::min(length, kWidest);
  rows_per_segment = pieces_in(length, width);
  segments = pieces_in(elements, segment_length());
}

}  // namespace ringfault
