#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/detect/catalog/check_definition.hpp"

namespace ringfault {
namespace {

double excess_in(int segment, const Measurements& measured) {
  const std::vector<Sketch>& own = measured.own_sketches;
  const auto ranks = static_cast<double>(own.size());
  double sum = 0;
  double magnitude = 0;
  for (const Sketch& part : own) {
    sum += part.sums[segment];
    magnitude += part.magnitudes[segment];
  }
  // In any order an element takes ranks - 1 additions and two roundings in the division. Each of
  // the two sketches takes two more.
  const double roundings = (ranks + 5 + measured.further_roundings) * measured.roundoff;
  // What was not finite before, or may overflow, is not the all-reduce's doing.
  if (!(magnitude < 1e38) || roundings >= 1) return 0;
  // The constant covers underflow.
  const double bound = roundings / (1 - roundings) * magnitude / ranks + 1e-30;
  double largest = 0;
  for (const Sketch& copy : measured.reduced_sketches)
    largest = std::max(largest, times_above(std::abs(copy.sums[segment] - sum / ranks), bound));
  return largest;
}

// The score is the largest difference, as a multiple of what rounding can make.
Inspection judge_reduce(double threshold, const CheckInput& input) {
  double score = 0;
  for (int segment = 0; segment < Sketch::kSegments; ++segment)
    score = std::max(score, excess_in(segment, input.measured));
  if (score <= threshold) return {score};
  return {
      score,
      Finding{"checksum",
              fmt::format(
                  "the reduced gradient is off the ranks' mean by {:.3g} times the rounding bound",
                  score),
              {},
              blame_for_reduced(input.vote_on_reduced())}};
}

void read_reduce(const Table& table, CheckSettings& settings) {
  using enum Measurement;
  settings.limit = read_bound(table);
  settings.rules = {{.stage = Stage::reduced_gradient,
                     .needs = {own_sketch, reduced_sketch, reduced_summary},
                     .judge = std::bind_front(judge_reduce, settings.limit.threshold),
                     .needs_the_mean = true}};
}

}  // namespace

// The sketch of the reduced gradient must be the mean of the sketches of the ranks' own.
CheckDefinition reduce_check() {
  return {.name = "reduce", .sees = "a wrong all-reduce", .read = read_reduce};
}

}  // namespace ringfault
