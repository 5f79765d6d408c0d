#pragma once

#include <array>

#include "ringfault/core/integer_power.hpp"
#include "ringfault/kernels/rules/adam_moments.hpp"

namespace ringfault::rules {

// Adam with Nesterov's momentum, on PyTorch's momentum schedule.
struct Nadam {
  static constexpr const char* kName = "nadam";
  static constexpr std::array kStates{"exp_avg", "exp_avg_sq"};

  AdamMoments moments;
  L2Penalty penalty;

  struct Factors {
    AdamMoments::Factors moments;
    L2Penalty penalty;
    float gradient_share, mean_share;

    RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* state) const {
      gradient = penalty.added_to(gradient, weight);
      moments.advance(gradient, state);
      weight -= fmaf(gradient_share, gradient, mean_share * state[0]) / moments.divisor(state[1]);
    }
  };

  static Nadam read(const Table& train) {
    return {AdamMoments::read(train), L2Penalty::read(train)};
  }

  Factors factors(UpdateClock clock) const {
    // PyTorch keeps this product as state. It soon vanishes, so computing it anew costs little.
    double product = 1;
    for (std::int64_t t = 1; t <= clock.update && product > 1e-20; ++t) product *= momentum(t);
    const double now = momentum(clock.update);
    const double next = momentum(clock.update + 1);
    return {moments.factors(clock), penalty,
            static_cast<float>(clock.learning_rate * (1 - now) / (1 - product)),
            static_cast<float>(clock.learning_rate * next / (1 - product * next))};
  }

  double momentum(std::int64_t update) const {
    // 0.96 to the power of 0.004, PyTorch's default `momentum_decay`.
    constexpr double kDecayPerUpdate = 0.9998367253526753;
    return moments.beta1 * (1 - integer_power(kDecayPerUpdate, update) / 2);
  }
};

}  // namespace ringfault::rules
