#pragma once

#include <array>

#include "ringfault/kernels/rules/adam_moments.hpp"

namespace ringfault::rules {

// Adam with weight decay apart from the gradient.
struct AdamW {
  static constexpr const char* kName = "adamw";
  static constexpr std::array kStates{"exp_avg", "exp_avg_sq"};

  AdamMoments moments;
  double weight_decay;

  struct Factors {
    AdamMoments::Factors moments;
    float kept_weight;

    RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
      moments.advance(gradient, state);
      weight = moments.stepped(kept_weight * weight, state[0], state[1]);
    }
  };

  static AdamW read(const Table& train) {
    return {AdamMoments::read(train), train.number("weight_decay", 0.01, kCoefficient)};
  }

  Factors factors(UpdateClock clock) const {
    return {moments.factors(clock), static_cast<float>(1 - clock.learning_rate * weight_decay)};
  }
};

}  // namespace ringfault::rules
