#pragma once

#include <cstdint>
#include <cstring>

#include "ringfault/core/portable.hpp"

namespace ringfault {

// Processors differ in the NaN that they make, so every operation stores this one.
inline constexpr std::uint32_t kCanonicalNan = 0x7FC00000;
inline constexpr std::uint32_t kInfinityBits = 0x7F800000;
inline constexpr std::uint32_t kMagnitudeBits = 0x7FFFFFFF;

// The upper half of a float.
enum class Bf16 : std::uint16_t {};

RINGFAULT_PORTABLE std::uint32_t bits_of(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

RINGFAULT_PORTABLE float float_of(std::uint32_t bits) {
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

RINGFAULT_PORTABLE float canonical(float value) {
  return value == value ? value : float_of(kCanonicalNan);  // NOLINT(misc-redundant-expression)
}

RINGFAULT_PORTABLE float widen(float value) {
  return value;
}

RINGFAULT_PORTABLE float widen(Bf16 value) {
  return float_of(static_cast<std::uint32_t>(value) << 16U);
}

// The value as it is stored: rounded to the nearest, ties to even, with a canonical NaN.
template <class Stored>
RINGFAULT_PORTABLE Stored narrow(float value) {
  if constexpr (sizeof(Stored) == sizeof(float)) {
    return canonical(value);
  } else {
    const std::uint32_t bits = bits_of(canonical(value));
    return static_cast<Bf16>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
  }
}

}  // namespace ringfault
