#include <fmt/core.h>

#include <algorithm>

#include "ringfault/detect/catalog/check_definition.hpp"

namespace ringfault {
namespace {

// The score is the largest error in any rank's copy, as a multiple of what rounding reaches.
Inspection judge_reduce(double threshold, const CheckInput& input) {
  const double score = std::ranges::max(input.measured.reduce_errors);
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
  return {.name = "reduce",
          .sees = "a wrong all-reduce",
          .read = read_reduce,
          .score_changed_in = "0.4.0"};
}

}  // namespace ringfault
