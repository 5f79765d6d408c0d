#pragma once

#include <array>

#include "ringfault/kernels/rules/adam_moments.hpp"

namespace ringfault::rules {

// Adam, divided by the largest mean square so far.
struct AmsGrad : PenalisedAdam<AmsGrad> {
  static constexpr const char* kName = "amsgrad";
  static constexpr std::array kStates{"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};

  struct Factors {
    AdamMoments::Factors moments;
    L2Penalty penalty;

    RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
      moments.advance(penalty.added_to(gradient, weight), state);
      state[2] = larger(state[2], state[1]);
      weight = moments.stepped(weight, state[0], state[2]);
    }
  };
};

}  // namespace ringfault::rules
