#pragma once

#include <array>

#include "ringfault/kernels/rules/settings.hpp"

namespace ringfault::rules {

struct RmsProp : ConstantRule<RmsProp> {
  static constexpr const char* kName = "rmsprop";
  static constexpr std::array kStates{"square_avg"};

  Average square;
  float epsilon;
  L2Penalty penalty;

  RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
    gradient = penalty.added_to(gradient, weight);
    state[0] = square.of_square(state[0], gradient);
    weight = fmaf(-step_size, gradient / (sqrtf(state[0]) + epsilon), weight);
  }

  static RmsProp read(const Table& train) {
    return {{},
            Average::with_decay(train.number("alpha", 0.99, kDecayRate)),
            read_float(train, "epsilon", 1e-8, kEpsilon),
            L2Penalty::read(train)};
  }
};

}  // namespace ringfault::rules
