#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/detect/catalog/check_definition.hpp"

namespace ringfault {
namespace {

// The weights have changed, so the step cannot be replayed. But each replica has repeated the
// update. If every replica's update is missing or not finite, no GPU is blamed, but the alarm
// stands.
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

// The score is how many times further than usual a tensor has moved.
std::optional<Inspection> judge_update(double threshold, std::size_t window,
                                       const CheckInput& input) {
  const std::vector<std::string>& tensors = input.measured.tensor_names;
  const std::vector<double>& distances = input.measured.distances;
  History& history = input.memory.values;
  if (distances.empty()) return std::nullopt;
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
    if (score > threshold) suspects.push_back(tensors[tensor]);
  }
  history.add(input.step, std::move(usual), window);
  if (!suspects.empty())
    inspection.finding = describe_update(suspects, inspection.score, input.vote_on_state());
  return judged ? std::optional(inspection) : std::nullopt;
}

void read_update(const Table& table, CheckSettings& settings) {
  settings.limit = {table.number("threshold", 10, {1}), Limit::Kind::statistical};
  settings.rules = {
      {Stage::updated_weights,
       {Measurement::weight_movement},
       std::bind_front(judge_update, settings.limit.threshold, read_window(table, 20))}};
}

}  // namespace

bool had_to_move(double push, double largest_weight, double roundoff) {
  return push > 16 * roundoff * largest_weight + 1e-30;
}

double distance_moved(const Summary& change, double rate, FunctionRef<bool()> had_to) {
  const bool stuck = change.sum_of_squares == 0 && had_to();
  return stuck || change.nonfinite() > 0 ? HUGE_VAL : change.norm() / rate;
}

// Watches how far each tensor moves in a step, in learning rates.
CheckDefinition update_check() {
  return {.name = "update",
          .sees = "a tensor that jumps or sticks",
          .read = read_update,
          .clears_its_alarms = true};
}

}  // namespace ringfault
