#pragma once

#include <array>

#include "ringfault/kernels/rules/settings.hpp"

namespace ringfault::rules {

// Adam with weight decay apart from the gradient. The defaults are torch.optim.AdamW's.
struct AdamW {
  static constexpr const char* kName = "adamw";
  static constexpr std::array kStates{"exp_avg", "exp_avg_sq"};

  double beta1, beta2, epsilon, weight_decay;

  struct Factors {
    float kept_weight, new_mean, kept_square, new_square, root_correction, epsilon, step_size;

    RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
      state[0] = fmaf(gradient - state[0], new_mean, state[0]);
      state[1] = fmaf(new_square * gradient, gradient, kept_square * state[1]);
      const float divisor = fmaf(sqrtf(state[1]), root_correction, epsilon);
      weight = fmaf(-step_size, state[0] / divisor, kept_weight * weight);
    }
  };

  static AdamW read(const Table& train) {
    return {.beta1 = train.number("beta1", 0.9, kDecayRate),
            .beta2 = train.number("beta2", 0.999, kDecayRate),
            .epsilon = train.number("epsilon", 1e-8, kEpsilon),
            .weight_decay = train.number("weight_decay", 0.01, kCoefficient)};
  }

  Factors factors(UpdateClock clock) const {
    return {.kept_weight = static_cast<float>(1 - clock.learning_rate * weight_decay),
            .new_mean = static_cast<float>(1 - beta1),
            .kept_square = static_cast<float>(beta2),
            .new_square = static_cast<float>(1 - beta2),
            .root_correction = static_cast<float>(1 / std::sqrt(clock.bias_correction(beta2))),
            .epsilon = static_cast<float>(epsilon),
            .step_size = static_cast<float>(clock.learning_rate / clock.bias_correction(beta1))};
  }
};

}  // namespace ringfault::rules
