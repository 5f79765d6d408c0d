#pragma once

#include "ringfault/kernels/backend.hpp"
#include "ringfault/kernels/cuda/fast/blas.cuh"
#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/scratch.cuh"

// The operations that `model.math = "fast"` replaces. Their order of arithmetic is not the CPU's,
// but it is fixed: none uses an atomic.
namespace ringfault::cuda::fast {

struct Tools {
  const Queue& queue;
  const Blas& blas;
  Scratch& scratch;
};

AttentionMemory attention_memory(const op::AttentionShape& shape);

void run(const op::MatMul& args, const Tools& tools);
void run(const op::Attention& args, const Tools& tools);
void run(const op::AttentionBackward& args, const Tools& tools);
void run(const op::ColumnSum& args, const Tools& tools);
void run(const op::LayerNormBackward& args, const Tools& tools);
void run(const op::CrossEntropy& args, const Tools& tools);

}  // namespace ringfault::cuda::fast
