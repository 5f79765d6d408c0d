#pragma once

#include <array>

#include "ringfault/kernels/rules/settings.hpp"

namespace ringfault::rules {

// Steps by the sign of a blend of momentum and gradient, with weight decay as in AdamW.
struct Lion : ConstantRule<Lion> {
  static constexpr const char* kName = "lion";
  static constexpr std::array kStates{"exp_avg"};

  Average blend, mean;
  float weight_decay;

  RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
    const float direction = blend.of(state[0], gradient);
    // Zero and NaN are their own signs.
    const float sign = fabsf(direction) > 0 ? copysignf(1, direction) : direction;
    weight = fmaf(-step_size, fmaf(weight_decay, weight, sign), weight);
    state[0] = mean.of(state[0], gradient);
  }

  static Lion read(const Table& train) {
    return {{},
            Average::with_decay(train.number("beta1", 0.9, kDecayRate)),
            Average::with_decay(train.number("beta2", 0.99, kDecayRate)),
            read_float(train, "weight_decay", 0, kCoefficient)};
  }
};

}  // namespace ringfault::rules
