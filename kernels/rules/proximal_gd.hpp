#pragma once

#include <array>

#include "ringfault/kernels/rules/settings.hpp"

namespace ringfault::rules {

// A gradient step, then the proximal map of l1 |w| + l2 w^2 / 2.
struct ProximalGd : ConstantRule<ProximalGd> {
  static constexpr const char* kName = "proximal_gd";
  static constexpr std::array<const char*, 0> kStates{};

  float l1, l2;

  RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* /*state*/) const {
    weight = shrunk(fmaf(-step_size, gradient, weight), step_size * l1) / fmaf(step_size, l2, 1);
  }

  static ProximalGd read(const Table& train) {
    return {{}, read_float(train, "l1", 0, kCoefficient), read_float(train, "l2", 0, kCoefficient)};
  }
};

}  // namespace ringfault::rules
