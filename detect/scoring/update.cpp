#include "ringfault/detect/scoring/update.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ringfault {
namespace {

// The weights have changed, so the step cannot be replayed. But each replica has repeated the
// update. Where all made one that is missing or not finite, no GPU is at fault, and yet something
// is.
Finding describe_update(const std::vector<std::string>& tensors, double score, const Vote& vote) {
  return {"update",
          std::isfinite(score)
              ? fmt::format("{} moved {:.3g} times as far as usual", name_tensors(tensors), score)
              : name_tensors(tensors) + " did not move, or not by a finite amount",
          tensors,
          vote.unanimous() ? Blame{{}, "every replica made the same update, so it is not one GPU's"}
                           : blame_among_copies(vote),
          vote.unanimous() && std::isfinite(score)};
}

}  // namespace

bool had_to_move(double push, double largest_weight, double roundoff) {
  return push > 16 * roundoff * largest_weight + 1e-30;
}

double distance_moved(const Summary& change, double rate, FunctionRef<bool()> had_to) {
  const bool stuck = change.sum_of_squares == 0 && had_to();
  return stuck || change.nonfinite() > 0 ? HUGE_VAL : change.norm() / rate;
}

std::optional<Inspection> judge_update(const UpdateSettings& settings, History& history, Step step,
                                       const std::vector<std::string>& tensors,
                                       const std::vector<double>& distances,
                                       AskVote vote_on_state) {
  const std::size_t ranks = distances.size() / tensors.size();
  Inspection inspection;
  std::vector<std::string> suspects;
  std::vector<double> usual;
  bool judged = false;
  for (std::size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    std::vector<double> by_rank(ranks);
    for (std::size_t rank = 0; rank < ranks; ++rank)
      by_rank[rank] = distances[rank * tensors.size() + tensor];
    const double furthest = std::ranges::max(by_rank);
    usual.push_back(median_of(by_rank));
    const std::optional<double> past = history.median(tensor);
    if (!past && std::isfinite(furthest)) continue;
    judged = true;
    const double score = times_above(furthest, past.value_or(0));
    inspection.score = std::max(inspection.score, score);
    if (score > settings.threshold) suspects.push_back(tensors[tensor]);
  }
  history.add(step, std::move(usual), settings.window);
  if (!suspects.empty())
    inspection.finding = describe_update(suspects, inspection.score, vote_on_state());
  return judged ? std::optional(inspection) : std::nullopt;
}

}  // namespace ringfault
