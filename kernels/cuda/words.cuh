#pragma once

#include "ringfault/kernels/cuda/warp.cuh"

namespace ringfault::cuda {

// Calls take(word, index) for the 8-byte words l, l + 32, and so on of `count` units, where l is
// the lane. A unit is an unsigned integer, and the last word is filled up with zeros. Memory's
// latency limits a warp, so eight loads start before the first word is used.
template <class Unit, class Take>
__device__ void for_words(const Unit* units, int count, const Take& take) {
  constexpr int kUnits = 8 / sizeof(Unit), kInFlight = 8;
  const int aligned_words = reinterpret_cast<std::uintptr_t>(units) % 8 == 0 ? count / kUnits : 0;
  int index = lane();
#pragma unroll 1
  for (; index + (kInFlight - 1) * kWarp < aligned_words; index += kInFlight * kWarp) {
    std::uint64_t words[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      words[i] = reinterpret_cast<const std::uint64_t*>(units)[index + i * kWarp];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) take(words[i], index + i * kWarp);
  }
#pragma unroll 4
  for (; index < count / kUnits; index += kWarp) {
    std::uint64_t word = 0;
#pragma unroll
    for (int i = 0; i < kUnits; ++i)
      word |= std::uint64_t{units[index * kUnits + i]} << (8 * sizeof(Unit) * i);
    take(word, index);
  }
  if (index * kUnits >= count) return;
  std::uint64_t last = 0;
  for (int i = index * kUnits; i < count; ++i)
    last |= std::uint64_t{units[i]} << (8 * sizeof(Unit) * (i % kUnits));
  take(last, index);
}

}  // namespace ringfault::cuda
