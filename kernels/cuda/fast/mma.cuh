#pragma once

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>

#include "ringfault/core/number_formats.hpp"

// The three PTX instructions that the tensor cores need. The emulator has its own.
namespace ringfault::cuda::fast {

// Two bf16 numbers in one word, with the first in its lower half.
__device__ inline std::uint32_t rounded_pair(float first, float second) {
  std::uint32_t pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// Loads four matrices of 8 x 8 from shared memory. Eight lanes name the rows of each.
template <bool Transposes>
__device__ void ldmatrix(std::uint32_t (&pairs)[4], const Bf16* row) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
  if constexpr (Transposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address));
  }
}

// Adds the product of 16 x 16 and 16 x 8 elements to the lane's pairs in two rows of the sums.
__device__ inline void mma(float (&upper)[2], float (&lower)[2], const std::uint32_t (&a)[4],
                           std::uint32_t b_first, std::uint32_t b_second) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_first), "r"(b_second));
}

}  // namespace ringfault::cuda::fast
#else
#include "ringfault/kernels/cuda/emulator/mma.hpp"
#endif
