#pragma once

#include "ringfault/detect/catalog/check_definition.hpp"

namespace ringfault {

// What a check of each rank's own pass says when it finds an error.
struct OwnPassWords {
  const char* kind;
  // It follows the name of the tensor, as in "the output of lm_head on rank 2 <is wrong>".
  const char* evidence;
  const char* reason;
};

// The rule of such a check. A rank whose score is above the threshold is blamed, without a vote.
CheckRule own_pass_rule(Measurement needs, std::vector<WorstOperation> Measurements::*by_rank,
                        double threshold, OwnPassWords words);

}  // namespace ringfault
