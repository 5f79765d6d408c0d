#pragma once

#include <array>

#include "ringfault/kernels/rules/adam_moments.hpp"

namespace ringfault::rules {

struct Adam : PenalisedAdam<Adam> {
  static constexpr const char* kName = "adam";
  static constexpr std::array kStates{"exp_avg", "exp_avg_sq"};

  struct Factors {
    AdamMoments::Factors moments;
    L2Penalty penalty;

    RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
      moments.advance(penalty.added_to(gradient, weight), state);
      weight = moments.stepped(weight, state[0], state[1]);
    }
  };
};

}  // namespace ringfault::rules
