#pragma once

#include "ringfault/detect/scoring/copies.hpp"
#include "ringfault/detect/scoring/sketch.hpp"

namespace ringfault {

struct AdamLimits {
  double beta1 = 0, beta2 = 0;
  // Of the gradient that the moments see, or 0 if there is none.
  double largest_norm = 0;
};

// The largest share of a bound that Adam's rule sets its state: the norm of the first moment, and
// the sketch of the second.
double score_moments(const AdamLimits& limits, std::int64_t updates, double mean_norm,
                     const Sketch& squares);

// `scores` is by rank.
Inspection judge_moments(const std::vector<double>& scores, double threshold,
                         AskVote vote_on_state);

}  // namespace ringfault
