#pragma once

#include <cmath>
#include <cstdint>

#include "ringfault/core/number_formats.hpp"

namespace ringfault {

// What one pass over an fp32 tensor finds.
struct Summary {
  // In double, where no finite float's square overflows.
  double sum_of_squares = 0;
  std::uint64_t fingerprint = 0;
  std::int64_t nans = 0;
  std::int64_t infinities = 0;
  // Of the finite elements.
  double largest_magnitude = 0;

  std::int64_t nonfinite() const { return nans + infinities; }
  double norm() const { return std::sqrt(sum_of_squares); }
};

// Clipping multiplies by two floats in turn, since the one factor for a gradient near 3e38 would
// be subnormal.
struct ClipFactors {
  float coarse = 1;
  float fine = 1;
};

// PyTorch's rule. A limit of 0 turns clipping off, and a NaN norm spreads to every element.
RINGFAULT_PORTABLE ClipFactors clip_factors(double sum_of_squares, double limit) {
  const double factor = limit / (sqrt(sum_of_squares) + 1e-6);
  if (limit == 0 || factor >= 1) return {};
  if (factor < 0x1p-64) return {0x1p-64F, static_cast<float>(factor * 0x1p64)};
  return {1, static_cast<float>(factor)};
}

}  // namespace ringfault
