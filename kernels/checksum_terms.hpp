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
};

}  // namespace ringfault
