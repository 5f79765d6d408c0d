#pragma once

#include <array>

#include "ringfault/kernels/rules/settings.hpp"

namespace ringfault::rules {

struct Adagrad : ConstantRule<Adagrad> {
  static constexpr const char* kName = "adagrad";
  static constexpr std::array kStates{"sum"};

  float epsilon;
  L2Penalty penalty;

  RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
    gradient = penalty.added_to(gradient, weight);
    state[0] = fmaf(gradient, gradient, state[0]);
    weight = fmaf(-step_size, gradient / (sqrtf(state[0]) + epsilon), weight);
  }

  static Adagrad read(const Table& train) {
    return {{}, read_float(train, "epsilon", 1e-10, kEpsilon), L2Penalty::read(train)};
  }
};

}  // namespace ringfault::rules
