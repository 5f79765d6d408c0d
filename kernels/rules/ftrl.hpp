#pragma once

#include <array>

#include "ringfault/kernels/rules/settings.hpp"

namespace ringfault::rules {

// FTRL-Proximal with per-coordinate rates. The weight is solved for from the state, so a `beta`
// above 0 makes it forget part of its initial value.
struct Ftrl : ConstantRule<Ftrl> {
  static constexpr const char* kName = "ftrl";
  static constexpr std::array kStates{"linear", "accumulator"};

  float beta, l1, l2;

  RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
    const float squares = fmaf(gradient, gradient, state[1]);
    // The formula has no answer before the first gradient, or at a rate of 0.
    if (squares == 0 || step_size == 0) return;
    state[0] += fmaf((sqrtf(state[1]) - sqrtf(squares)) / step_size, weight, gradient);
    state[1] = squares;
    weight = -shrunk(state[0], l1) / ((beta + sqrtf(squares)) / step_size + l2);
  }

  static Ftrl read(const Table& train) {
    return {{},
            read_float(train, "beta", 0, kCoefficient),
            read_float(train, "l1", 0, kCoefficient),
            read_float(train, "l2", 0, kCoefficient)};
  }
};

}  // namespace ringfault::rules
