#pragma once

#include <cmath>

#include "ringfault/kernels/operations.hpp"

// The scalar parts of op::Checksum and op::Residual, which every back end compiles.
namespace ringfault {

// In double, where the product of two floats is exact: an FMA would give the same bits.
struct ChecksumPair {
  double value = 0, magnitude = 0;

  RINGFAULT_PORTABLE void add(float element, float weight, float weight_magnitude) {
    value += double{element} * weight;
    magnitude += fabs(double{element}) * weight_magnitude;
  }

  RINGFAULT_PORTABLE void store(float* out, std::int64_t rows, const float* addend) const {
    out[0] = canonical(static_cast<float>(addend != nullptr ? value + addend[0] : value));
    out[rows] =
        canonical(static_cast<float>(addend != nullptr ? magnitude + addend[1] : magnitude));
  }
};

RINGFAULT_PORTABLE float residual_of(const float* measured, const float* expected,
                                     std::int64_t rows, float by_measured, float by_expected) {
  // Covers products that underflow.
  constexpr float kLeastBound = 1e-30F;
  // Inputs that are not finite, or could overflow, prove nothing against the GPU.
  if (!(expected[rows] < 1e38F)) return 0;
  const float bound =
      fmaf(by_measured, measured[rows], fmaf(by_expected, expected[rows], kLeastBound));
  const float ratio = fabsf(measured[0] - expected[0]) / bound;
  return ratio >= 0 ? ratio : float_of(kInfinityBits);
}

}  // namespace ringfault
