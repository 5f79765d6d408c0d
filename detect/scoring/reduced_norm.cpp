#include "ringfault/detect/scoring/reduced_norm.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/detect/scoring/history.hpp"

namespace ringfault {
namespace {

double longest_of(const std::vector<double>& norms) {
  double longest = 0;
  for (const double norm : norms) longest = std::max(longest, times_above(norm, 1));
  return longest;
}

}  // namespace

std::optional<Inspection> judge_reduced_norm(const std::vector<double>& own,
                                             const std::vector<double>& reduced, double threshold,
                                             AskVote vote_on_copies) {
  const double part = longest_of(own), mean = longest_of(reduced);
  // The sum may overflow, and that is not the all-reduce's doing.
  if (!(part * static_cast<double>(own.size()) < 1e38) || mean <= part) return std::nullopt;
  Inspection inspection{times_above(mean, part)};
  if (inspection.score <= threshold) return inspection;
  inspection.finding = {
      "spike",
      fmt::format("the norm of the reduced gradient is {:.3g} times the largest of the ranks' own",
                  inspection.score),
      {},
      blame_for_reduced(vote_on_copies())};
  return inspection;
}

}  // namespace ringfault
