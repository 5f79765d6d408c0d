#pragma once

#include <array>

#include "ringfault/kernels/rules/settings.hpp"

namespace ringfault::rules {

// SGD with momentum.
struct Momentum : ConstantRule<Momentum> {
  static constexpr const char* kName = "momentum";
  static constexpr std::array kStates{"momentum_buffer"};

  float momentum;
  L2Penalty penalty;

  RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
    state[0] = fmaf(momentum, state[0], penalty.added_to(gradient, weight));
    weight = fmaf(-step_size, state[0], weight);
  }

  static Momentum read(const Table& train) {
    return {{}, read_float(train, "momentum", 0.9, kDecayRate), L2Penalty::read(train)};
  }
};

}  // namespace ringfault::rules
