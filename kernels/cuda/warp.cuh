#pragma once

#include "ringfault/kernels/cuda/launch.cuh"

// A warp takes a row, and lane l has the elements l, l + 32, and so on.
namespace ringfault::cuda {

inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

__device__ inline int lane() {
  return static_cast<int>(threadIdx.x % kWarp);
}

__device__ inline std::int64_t grid_warp() {
  return grid_thread() / kWarp;
}

__device__ inline std::int64_t grid_warps() {
  return grid_threads() / kWarp;
}

template <class Value>
__device__ Value warp_sum(Value value) {
  for (int half = kWarp / 2; half > 0; half /= 2) value += __shfl_xor_sync(kAllLanes, value, half);
  return value;
}

template <class Value>
__device__ Value warp_largest(Value value) {
  for (int half = kWarp / 2; half > 0; half /= 2) {
    const Value other = __shfl_xor_sync(kAllLanes, value, half);
    value = other > value ? other : value;
  }
  return value;
}

template <class Term>
__device__ float row_sum(std::int64_t count, const Term& term) {
  float partial = 0;
  for (std::int64_t i = lane(); i < count; i += kWarp) partial += term(i);
  return warp_sum(partial);
}

// Passes over NaN.
template <class Term>
__device__ float row_largest(std::int64_t count, const Term& term) {
  float partial = -float_of(kInfinityBits);
  for (std::int64_t i = lane(); i < count; i += kWarp) {
    const float value = term(i);
    partial = value > partial ? value : partial;
  }
  return warp_largest(partial);
}

}  // namespace ringfault::cuda
