#pragma once

#include <vector>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/kernels/backend.hpp"
#include "ringfault/train/model/shape.hpp"

namespace ringfault {

// Gives out a tensor of a type and count. Sizing a job uses one that only adds them up.
using Allocate = FunctionRef<Tensor(DType, std::int64_t)>;

// All that a forward and backward pass writes, apart from the gradient of the weights.
struct Activations {
  struct Norm {
    Tensor input, output, moments;
  };
  struct Block {
    Norm attention_norm;
    Tensor qkv, attention_saved, attended;
    Norm mlp_norm;
    Tensor expanded, activated;
  };

  Activations(const ModelShape& shape, const Backend& backend, Allocate allocate);

  // Inputs, then targets.
  Tensor batch;
  std::vector<Block> blocks;
  Norm final_norm;
  Tensor logits, row_losses;
  Tensor d_residual;
  // Shared by all layers: one and four times the model's width.
  Tensor narrow_scratch, wide_scratch, attention_scratch;
};

}  // namespace ringfault
