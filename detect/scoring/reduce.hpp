#pragma once

#include "ringfault/detect/scoring/copies.hpp"
#include "ringfault/detect/scoring/sketch.hpp"

namespace ringfault {

// For gradients that are not fp32, or are added up before the all-reduce.
struct ReduceRounding {
  double unit = kRoundoff;
  int further_roundings = 0;
};

// The sketch of a mean is the mean of the sketches, which are by rank. The score is the largest
// difference between the two, as a multiple of what rounding can make.
Inspection judge_reduce(const std::vector<Sketch>& own, const std::vector<Sketch>& reduced,
                        double threshold, AskVote vote_on_copies, ReduceRounding rounding = {});

}  // namespace ringfault
