#pragma once

#include <array>

#include "ringfault/kernels/rules/settings.hpp"

namespace ringfault::rules {

// What Adam and its relatives share. State 0 is the mean of the gradient, state 1 of its square.
struct AdamMoments {
  double beta1, beta2, epsilon;

  struct Factors {
    Average mean, square;
    float root_correction, epsilon, step_size;

    RINGFAULT_PORTABLE void advance(float gradient, float* state) const {
      state[0] = mean.of(state[0], gradient);
      state[1] = square.of_square(state[1], gradient);
    }
    RINGFAULT_PORTABLE float divisor(float mean_square) const {
      return fmaf(sqrtf(mean_square), root_correction, epsilon);
    }
    RINGFAULT_PORTABLE float stepped(float weight, float mean_gradient, float mean_square) const {
      return fmaf(-step_size, mean_gradient / divisor(mean_square), weight);
    }
  };

  static AdamMoments read(const Table& train) {
    return {train.number("beta1", 0.9, kDecayRate), train.number("beta2", 0.999, kDecayRate),
            train.number("epsilon", 1e-8, kEpsilon)};
  }

  Factors factors(UpdateClock clock) const {
    return {Average::with_decay(beta1), Average::with_decay(beta2),
            static_cast<float>(1 / std::sqrt(clock.bias_correction(beta2))),
            static_cast<float>(epsilon),
            static_cast<float>(clock.learning_rate / clock.bias_correction(beta1))};
  }
};

// The settings of a rule that is Adam's moments with an L2 penalty, and a step of its own.
template <class Rule>
struct PenalisedAdam {
  AdamMoments moments;
  L2Penalty penalty;

  static Rule read(const Table& train) {
    return {{AdamMoments::read(train), L2Penalty::read(train)}};
  }

  auto factors(UpdateClock clock) const {
    return typename Rule::Factors{moments.factors(clock), penalty};
  }
};

}  // namespace ringfault::rules
