#pragma once

#include <array>

#include "ringfault/kernels/rules/adam_moments.hpp"

namespace ringfault::rules {

// Adam with a decaying maximum in place of the root mean square.
struct AdaMax : PenalisedAdam<AdaMax> {
  static constexpr const char* kName = "adamax";
  static constexpr std::array kStates{"exp_avg", "exp_inf"};

  struct Factors {
    AdamMoments::Factors moments;
    L2Penalty penalty;

    RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
      gradient = penalty.added_to(gradient, weight);
      state[0] = moments.mean.of(state[0], gradient);
      state[1] = larger(moments.square.kept * state[1], fabsf(gradient) + moments.epsilon);
      weight = fmaf(-moments.step_size, state[0] / state[1], weight);
    }
  };
};

}  // namespace ringfault::rules
