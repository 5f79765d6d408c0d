#pragma once

#include <cstdint>

#include "ringfault/core/integer_power.hpp"
#include "ringfault/core/scenario/table.hpp"
#include "ringfault/kernels/scalar_math.hpp"

namespace ringfault::rules {

inline constexpr NumberRange kDecayRate{0, 0.999999999};
inline constexpr NumberRange kEpsilon{1e-37, 1};
inline constexpr NumberRange kCoefficient{0, 1e6};

struct UpdateClock {
  double learning_rate = 0;
  // 1 for the first update. A skipped step is not counted.
  std::int64_t update = 1;

  float step_size() const { return static_cast<float>(learning_rate); }
  double bias_correction(double beta) const { return 1 - integer_power(beta, update); }
};

// `weight_decay` as most of PyTorch's optimizers have it: an L2 penalty, added to the gradient.
struct L2Penalty {
  float strength;

  static L2Penalty read(const Table& train) {
    return {static_cast<float>(train.number("weight_decay", 0, kCoefficient))};
  }

  RINGFAULT_PORTABLE float added_to(float gradient, float weight) const {
    return strength == 0 ? gradient : fmaf(strength, weight, gradient);
  }
};

// An exponential moving average.
struct Average {
  float kept, taken;

  static Average with_decay(double decay) {
    return {static_cast<float>(decay), static_cast<float>(1 - decay)};
  }

  RINGFAULT_PORTABLE float of(float average, float value) const {
    return fmaf(value - average, taken, average);
  }
  RINGFAULT_PORTABLE float of_square(float average, float value) const {
    return fmaf(taken * value, value, kept * average);
  }
};

// For a rule that only the learning rate changes in: it is its own Factors.
template <class Rule>
struct ConstantRule {
  using Factors = Rule;

  float step_size = 0;

  Rule factors(UpdateClock clock) const {
    Rule rule = static_cast<const Rule&>(*this);
    rule.step_size = clock.step_size();
    return rule;
  }
};

inline float read_float(const Table& train, const char* key, double fallback, NumberRange range) {
  return static_cast<float>(train.number(key, fallback, range));
}

// NaN if either is, as in PyTorch; fmaxf would hide it.
RINGFAULT_PORTABLE float larger(float a, float b) {
  return a > b || a != a ? a : b;  // NOLINT(misc-redundant-expression)
}

// Moves `value` towards 0 by `amount`, but not past it.
RINGFAULT_PORTABLE float shrunk(float value, float amount) {
  return copysignf(larger(fabsf(value) - amount, 0), value);
}

}  // namespace ringfault::rules
