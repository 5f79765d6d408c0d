#include "ringfault/detect/scoring/reduce.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/detect/scoring/history.hpp"

namespace ringfault {
namespace {

double excess_in(int segment, const std::vector<Sketch>& own, const std::vector<Sketch>& reduced,
                 ReduceRounding rounding) {
  const auto ranks = static_cast<double>(own.size());
  double sum = 0;
  double magnitude = 0;
  for (const Sketch& part : own) {
    sum += part.sums[segment];
    magnitude += part.magnitudes[segment];
  }
  // In any order an element takes ranks - 1 additions and two roundings in the division. Each of
  // the two sketches takes two more.
  const double roundings = (ranks + 5 + rounding.further_roundings) * rounding.unit;
  // What was not finite before, or may overflow, is not the all-reduce's doing.
  if (!(magnitude < 1e38) || roundings >= 1) return 0;
  // The constant covers underflow.
  const double bound = roundings / (1 - roundings) * magnitude / ranks + 1e-30;
  double largest = 0;
  for (const Sketch& copy : reduced)
    largest = std::max(largest, times_above(std::abs(copy.sums[segment] - sum / ranks), bound));
  return largest;
}

}  // namespace

Inspection judge_reduce(const std::vector<Sketch>& own, const std::vector<Sketch>& reduced,
                        double threshold, AskVote vote_on_copies, ReduceRounding rounding) {
  double score = 0;
  for (int segment = 0; segment < Sketch::kSegments; ++segment)
    score = std::max(score, excess_in(segment, own, reduced, rounding));
  if (score <= threshold) return {score};
  return {
      score,
      Finding{"checksum",
              fmt::format(
                  "the reduced gradient is off the ranks' mean by {:.3g} times the rounding bound",
                  score),
              {},
              blame_for_reduced(vote_on_copies())}};
}

}  // namespace ringfault
