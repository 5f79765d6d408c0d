#pragma once

#include "ringfault/kernels/checksum_rule.hpp"
#include "ringfault/kernels/cuda/warp.cuh"

namespace ringfault::cuda {

// One column of one segment of op::SegmentSums.
struct SegmentColumn {
  float sum = 0, squares = 0;

  __device__ void add(std::int64_t row, float value) {
    sum = fmaf(segment_weight(row), value, sum);
    squares = fmaf(value, value, squares);
  }
};

// Every thread of the warp calls it. A maximum of integers is the same in any order, so here an
// atomic is allowed.
__device__ inline void keep_worst(unsigned long long own, unsigned long long* worst) {
  own = warp_largest(own);
  if (lane() == 0) atomicMax(worst, own);
}

}  // namespace ringfault::cuda
