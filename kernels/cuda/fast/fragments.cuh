#pragma once

#include "ringfault/kernels/cuda/fast/mma.cuh"
#include "ringfault/kernels/cuda/warp.cuh"

// Matrices of 16 x 16 that a warp holds in its registers, and multiplies on the tensor cores.
// Unlike CUDA's warp matrix functions, the instruction mma.m16n8k16 says which lane holds which
// element. So the result of one product can be a factor of the next without passing through memory.
namespace ringfault::cuda::fast {

inline constexpr int kFragment = 16;

// A lane holds four pairs of neighbours. Pairs 0 and 2 lie in one row, and 1 and 3 in another.
inline constexpr int kPairs = 4;

__device__ inline int row_of_pair(int pair) {
  return lane() / 4 + pair % 2 * 8;
}

__device__ inline int column_of_pair(int pair) {
  return lane() % 4 * 2 + pair / 2 * 8;
}

// The four lanes that share a row each get the result.
template <class Combine>
__device__ float across_row(float own, const Combine& combine) {
  own = combine(own, __shfl_xor_sync(kAllLanes, own, 1));
  return combine(own, __shfl_xor_sync(kAllLanes, own, 2));
}

__device__ inline float half_of(std::uint32_t pair, int half) {
  return float_of(half == 0 ? pair << 16U : pair & 0xFFFF0000U);
}

// In bf16.
struct Factor {
  std::uint32_t pairs[kPairs];
};

struct Sums {
  float pairs[kPairs][2];

  __device__ Factor rounded() const {
    Factor factor;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) factor.pairs[i] = rounded_pair(pairs[i][0], pairs[i][1]);
    return factor;
  }
};

// The second factor of a product, which lies in shared memory with its stored rows `Step` apart.
template <bool Transposed, int Step>
class SharedFactor {
 public:
  __device__ explicit SharedFactor(const Bf16* first) {
    const int down = Transposed ? lane() / 16 : lane() / 8 % 2;
    const int across = Transposed ? lane() / 8 % 2 : lane() / 16;
    ldmatrix<!Transposed>(pairs_, first + (8 * down + lane() % 8) * Step + 8 * across);
  }

  // sums += a times this factor
  __device__ void add_product(Sums& sums, const Factor& a) const {
    mma(sums.pairs[0], sums.pairs[1], a.pairs, pairs_[0], pairs_[1]);
    mma(sums.pairs[2], sums.pairs[3], a.pairs, pairs_[2], pairs_[3]);
  }

 private:
  std::uint32_t pairs_[kPairs];
};

}  // namespace ringfault::cuda::fast
