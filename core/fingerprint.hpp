#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "ringfault/core/portable.hpp"

// A fingerprint is the sum, modulo 2^64, of one term for each 8-byte word and one for the length.
// A sum can be taken in any order. A term is a bijection of its word, so a change inside one word
// always shows; it depends on the position, so equal or swapped words do not cancel.
namespace ringfault::fingerprint {

inline constexpr std::uint64_t kPositionStep = 0x9E3779B97F4A7C15;

// Even, which is what makes a round invertible.
inline constexpr std::uint32_t kMultiplier1 = 0xD2511F52;
inline constexpr std::uint32_t kMultiplier2 = 0xCD9E8D56;
inline constexpr std::uint32_t kMultiplier3 = 0x85EBCA6A;
inline constexpr std::uint32_t kMultiplier4 = 0xC2B2AE36;

RINGFAULT_PORTABLE std::uint64_t mix_round(std::uint64_t x, std::uint32_t multiplier) {
  x ^= (x & 0xFFFFFFFFU) * multiplier;
  return x << 32U | x >> 32U;
}

RINGFAULT_PORTABLE std::uint64_t mix(std::uint64_t x) {
  return mix_round(mix_round(mix_round(mix_round(x, kMultiplier1), kMultiplier2), kMultiplier3),
                   kMultiplier4);
}

RINGFAULT_PORTABLE std::uint64_t position_key(std::int64_t index) {
  return (static_cast<std::uint64_t>(index) + 1) * kPositionStep;
}

// Words are little-endian, and the last is filled up with zeros.
RINGFAULT_PORTABLE std::uint64_t word_term(std::uint64_t word, std::int64_t index) {
  return mix(word ^ position_key(index));
}

RINGFAULT_PORTABLE std::uint64_t length_term(std::int64_t bytes) {
  return mix(static_cast<std::uint64_t>(bytes));
}

// The terms of a piece of host memory that begins at this word of the whole.
inline std::uint64_t of_words(std::span<const std::byte> bytes, std::int64_t first_word) {
  std::uint64_t sum = 0;
  for (std::size_t first = 0; first < bytes.size(); first += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[first], std::min<std::size_t>(8, bytes.size() - first));
    sum += word_term(word, first_word + static_cast<std::int64_t>(first / 8));
  }
  return sum;
}

// Of host memory.
inline std::uint64_t of(std::span<const std::byte> bytes) {
  return length_term(std::ssize(bytes)) + of_words(bytes, 0);
}

}  // namespace ringfault::fingerprint
