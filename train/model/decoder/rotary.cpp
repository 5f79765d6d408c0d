#include "ringfault/train/model/decoder/rotary.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ringfault {
namespace {

// The last bits of pow, sin and cos differ between C libraries, so this file does without them.

// For an exponent in [0, 1): a repeated square root for each of its binary digits.
double fractional_power(double base, double exponent) {
  double power = 1;
  for (int digit = 0; digit < 60; ++digit) {
    base = std::sqrt(base);
    exponent *= 2;
    if (exponent < 1) continue;
    power *= base;
    exponent -= 1;
  }
  return power;
}

struct Turn {
  // Taylor's series, for an angle of at most 1.
  static Turn by(double angle) {
    Turn sum{0, 0}, term;
    for (int n = 1; n < 24; ++n) {
      sum = {sum.cosine + term.cosine, sum.sine + term.sine};
      term = term.then({0, angle / n});
    }
    return sum;
  }

  Turn then(Turn other) const {
    return {cosine * other.cosine - sine * other.sine, sine * other.cosine + cosine * other.sine};
  }

  double cosine = 1, sine = 0;
};

// Long waves are slowed by the whole factor, short ones not at all, and those between in part.
double scaled(double frequency, const RotarySettings& rotary) {
  const double waves = rotary.original_context * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((waves - rotary.low_frequency_factor) /
                                     (rotary.high_frequency_factor - rotary.low_frequency_factor),
                                 0.0, 1.0);
  return frequency * (kept + (1 - kept) / rotary.factor);
}

}  // namespace

std::vector<float> rotary_angles(const ModelShape& shape) {
  const std::int64_t half = shape.head_width / 2;
  std::vector<float> table(shape.context * shape.head_width);
  for (std::int64_t i = 0; i < half; ++i) {
    const double exponent = static_cast<double>(i) / static_cast<double>(half);
    const Turn step =
        Turn::by(scaled(1 / fractional_power(shape.rotary.theta, exponent), shape.rotary));
    Turn turn;
    for (std::int64_t position = 0; position < shape.context; ++position, turn = turn.then(step)) {
      table[2 * position * half + i] = static_cast<float>(turn.cosine);
      table[(2 * position + 1) * half + i] = static_cast<float>(turn.sine);
    }
  }
  return table;
}

}  // namespace ringfault
