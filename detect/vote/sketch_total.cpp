#include "ringfault/detect/vote/sketch_total.hpp"

#include <algorithm>
#include <cmath>

#include "ringfault/core/error.hpp"

namespace ringfault {
namespace {

// Where every addition rounds the same way, the errors in a segment have a norm of up to about
// half of `roundings` times `size` below. Their sum with random signs then has that standard
// deviation, so this margin is eight standard deviations.
constexpr double kMargin = 4;

}  // namespace

void SketchTotal::start_with(const Sketch& own) {
  values.clear();
  for (const auto [sum, norm] : own.segments)
    values.insert(values.end(), {sum, double{norm} * norm});
}

void SketchTotal::add(const SketchTotal& other) {
  invariant(values.size() == other.values.size(), "the ranks' sketches have one shape");
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += other.values[i];
}

double SketchTotal::error_of(const Sketch& reduced, int ranks, const SketchShape& shape,
                             ReduceRounding rounding) const {
  invariant(values.size() == 2 * reduced.segments.size(), "the ranks' sketches have one shape");
  // In any order an element takes ranks - 1 additions and two roundings in the division. Each of
  // the two sketches takes two more.
  const double roundings = (ranks + 5 + rounding.further_roundings) * rounding.roundoff;
  const double root_length = std::sqrt(static_cast<double>(shape.segment_length()));
  double largest = 0;
  for (std::size_t i = 0; i < reduced.segments.size(); ++i) {
    const double mean = values[2 * i] / ranks, root_of_squares = std::sqrt(values[2 * i + 1]);
    // The mean has this norm if all ranks have one gradient, and otherwise a smaller one.
    const double largest_norm = root_of_squares / std::sqrt(ranks);
    // What was not finite before, or may overflow, is not the all-reduce's doing.
    if (!std::isfinite(mean) || !(largest_norm * ranks < 1e38)) continue;
    const auto [sum, norm] = reduced.segments[i];
    if (!std::isfinite(sum) || !std::isfinite(norm)) return HUGE_VAL;
    // Rounding may have shrunk the mean that the ranks have got.
    const double mean_norm =
        roundings < 1 ? std::min(largest_norm, norm / (1 - roundings)) : largest_norm;
    // The partial sums over the ranks are what is rounded. Divided by the number of ranks they are
    // about as large as the mean, unless the gradients cancel. If half of the ranks cancel the
    // other half, they are a quarter of one gradient on average.
    const double size = std::max({mean_norm, largest_norm / 4, root_of_squares / ranks,
                                  rounding.smallest_normal * root_length});
    // The constant covers hardware that flushes small numbers to zero.
    const double reach = kMargin * roundings * size + 1e-30;
    // Two large errors may cancel in the sum, but not in the norm.
    largest = std::max({largest, std::abs(sum - mean) / reach, (norm - largest_norm) / reach});
  }
  return largest;
}

}  // namespace ringfault
