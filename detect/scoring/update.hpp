#pragma once

#include "ringfault/core/summary.hpp"
#include "ringfault/detect/scoring/copies.hpp"
#include "ringfault/detect/scoring/finding.hpp"
#include "ringfault/detect/scoring/history.hpp"
#include "ringfault/detect/scoring/sketch.hpp"

namespace ringfault {

// Whether even plain gradient descent would have changed a tensor by many roundings. `push` is the
// learning rate times the largest element of its clipped gradient.
bool had_to_move(double push, double largest_weight, double roundoff = kRoundoff);

// In learning rates. Infinite where the change is not finite, or is missing.
double distance_moved(const Summary& change, double rate, FunctionRef<bool()> had_to);

// `distances` has, rank after rank, one for each of `tensors`. The score is how many times the
// furthest is above that tensor's usual; nothing while there is nothing to go by. The step is added
// to the history.
std::optional<Inspection> judge_update(const UpdateSettings& settings, History& history, Step step,
                                       const std::vector<std::string>& tensors,
                                       const std::vector<double>& distances, AskVote vote_on_state);

}  // namespace ringfault
