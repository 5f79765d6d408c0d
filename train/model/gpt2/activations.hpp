#pragma once

#include <vector>

#include "ringfault/train/model/model.hpp"

namespace ringfault {

// The tensors that GPT-2's passes write, apart from the gradient of the weights.
struct Gpt2Activations {
  struct Norm {
    Tensor input, output, moments;
  };
  struct Block {
    Norm attention_norm;
    Tensor qkv, attention_saved, attended;
    Norm mlp_norm;
    Tensor expanded, activated;
  };

  Gpt2Activations(const ModelShape& shape, const Backend& backend, Allocate allocate);

  std::vector<Block> blocks;
  Norm final_norm;
  Tensor logits, row_losses;
  Tensor d_residual;
  // All layers share these. The narrow one has the model's width, and the wide one four times that.
  Tensor narrow_scratch, wide_scratch, attention_scratch;
};

}  // namespace ringfault
