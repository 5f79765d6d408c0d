#pragma once

#include <cmath>
#include <cstdint>

#include "ringfault/core/number_formats.hpp"

// The terms that op::Checksum adds up. Every back end compiles them.
namespace ringfault {

// The random signs of the 32 elements from `position` on, with the first in the highest bit.
RINGFAULT_PORTABLE constexpr std::uint32_t signs_from(std::int64_t position) {
  std::uint32_t bits = (static_cast<std::uint32_t>(position) + 1) * 0x9E3779B1U;
  bits = (bits ^ bits >> 16U) * 0x85EBCA6BU;
  bits = (bits ^ bits >> 13U) * 0xC2B2AE35U;
  return bits ^ bits >> 16U;
}

// Writes a double as an operation stores it. A GPU's conversion of a NaN need not keep its bits.
RINGFAULT_PORTABLE void store_canonical(double value, double* target) {
  const std::uint64_t canonical_nan = 0x7FF8000000000000;
  *target = value;
  // NOLINTNEXTLINE(misc-redundant-expression)
  if (value != value) std::memcpy(target, &canonical_nan, sizeof(double));
}

// What op::Checksum writes for one row.
struct RowChecksum {
  float sum, norm;
};

template <bool kRandomSigns>
struct ChecksumTerms {
  // `signs` has this element's sign in its highest bit.
  RINGFAULT_PORTABLE static void add(float element, std::uint32_t signs, double& sum,
                                     double& size) {
    const double term = kRandomSigns ? float_of(bits_of(element) ^ (signs & 0x80000000U)) : element;
    sum += term;
    size += kRandomSigns ? term * term : fabs(term);
  }

  RINGFAULT_PORTABLE static double norm_of(double size) { return kRandomSigns ? sqrt(size) : size; }

  RINGFAULT_PORTABLE static RowChecksum of_row(double sum, double size) {
    return {canonical(static_cast<float>(sum)), canonical(static_cast<float>(norm_of(size)))};
  }

  // Adds a row to the sums of a piece of op::SketchList.
  RINGFAULT_PORTABLE static void add_row(RowChecksum row, double& sum, double& size) {
    sum += row.sum;
    size += kRandomSigns ? double{row.norm} * row.norm : row.norm;
  }
};

}  // namespace ringfault
