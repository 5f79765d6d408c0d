#pragma once

#include <cmath>
#include <cstdint>

#include "ringfault/core/number_formats.hpp"

// The arithmetic that specifies a run's bits, on one float. Nothing here calls a library function
// that IEEE 754 leaves open.
namespace ringfault::scalar {

using Real = float;

RINGFAULT_PORTABLE Real splat(float value) {
  return value;
}

RINGFAULT_PORTABLE Real mul_add(Real a, Real b, Real c) {
  return fmaf(a, b, c);
}

RINGFAULT_PORTABLE Real select(bool condition, Real yes, Real no) {
  return condition ? yes : no;
}

RINGFAULT_PORTABLE Real low_bits_as_exponent(Real value) {
  return float_of(bits_of(value) << 23U);
}

#define RINGFAULT_LANE RINGFAULT_PORTABLE
#include "ringfault/kernels/lane_math.inl.hpp"
#undef RINGFAULT_LANE

// For NaN and for finite x of 1 or more, which is what a softmax's denominator can be.
RINGFAULT_PORTABLE float logarithm(float x) {
  if ((bits_of(x) & kMagnitudeBits) >= kInfinityBits) return x;
  // x = 2^exponent * m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)).
  constexpr std::uint32_t kRootOfHalf = 0x3F3504F3;
  const std::uint32_t exponent = (bits_of(x) - kRootOfHalf) >> 23U;
  const float m = float_of(bits_of(x) - (exponent << 23U));
  const float s = (m - 1.0F) / (m + 1.0F);
  const float square = s * s;
  float series = fmaf(square, 2.0F / 9, 2.0F / 7);
  series = fmaf(series, square, 2.0F / 5);
  series = fmaf(series, square, 2.0F / 3);
  series = fmaf(series, square, 2.0F);
  return fmaf(static_cast<float>(exponent), 0.693147180560F, series * s);
}

}  // namespace ringfault::scalar
