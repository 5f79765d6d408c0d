#pragma once

#include "ringfault/kernels/cuda/packs.cuh"
#include "ringfault/kernels/cuda/warp.cuh"

// A warp takes a row, and lane l has the packs l, l + 32, and so on.
namespace ringfault::cuda::fast {

__device__ inline float quick_exponential(float x) {
#ifdef __CUDACC__
  return __expf(x);
#else
  return std::exp(x);
#endif
}

template <class Action>
__device__ void for_own_packs(std::int64_t count, const Action& action) {
#pragma unroll 2
  for (std::int64_t first = lane() * kPack; first < count; first += kWarp * kPack) action(first);
}

template <class Stored, class Action>
__device__ void for_own_values(const Stored* row, std::int64_t count, const Action& action) {
  for_own_packs(count, [&](std::int64_t first) {
    const Floats values = load_pack(row + first, count - first);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      if (first + i < count) action(values.at[i]);
    }
  });
}

// The softmax of scale * row.
struct Softmax {
  template <class Stored>
  __device__ Softmax(const Stored* row, std::int64_t count, float row_scale) : scale(row_scale) {
    for_own_values(row, count, [&](float value) { largest = fmaxf(largest, value); });
    largest = warp_largest(largest);
    for_own_values(row, count, [&](float value) { total += power(value); });
    total = warp_sum(total);
    share = 1.0F / total;
  }

  __device__ float power(float value) const { return quick_exponential((value - largest) * scale); }
  __device__ float of(float value) const { return power(value) * share; }

  float scale;
  float largest = -float_of(kInfinityBits);
  float total = 0;
  float share = 0;
};

}  // namespace ringfault::cuda::fast
