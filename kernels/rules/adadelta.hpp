#pragma once

#include <array>

#include "ringfault/kernels/rules/settings.hpp"

namespace ringfault::rules {

struct AdaDelta : ConstantRule<AdaDelta> {
  static constexpr const char* kName = "adadelta";
  static constexpr std::array kStates{"square_avg", "acc_delta"};

  Average square;
  float epsilon;
  L2Penalty penalty;

  RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
    gradient = penalty.added_to(gradient, weight);
    state[0] = square.of_square(state[0], gradient);
    const float delta = sqrtf(state[1] + epsilon) / sqrtf(state[0] + epsilon) * gradient;
    state[1] = square.of_square(state[1], delta);
    weight = fmaf(-step_size, delta, weight);
  }

  static AdaDelta read(const Table& train) {
    return {{},
            Average::with_decay(train.number("rho", 0.9, kDecayRate)),
            read_float(train, "epsilon", 1e-6, kEpsilon),
            L2Penalty::read(train)};
  }
};

}  // namespace ringfault::rules
