#pragma once

#include <vector>

#include "ringfault/train/model/model.hpp"
#include "ringfault/train/model/shape.hpp"

namespace ringfault {

// The tensors that a decoder's passes write, apart from the gradient of the weights.
struct DecoderActivations {
  struct Norm {
    Tensor input, output, moments;
  };
  struct Block {
    Norm attention_norm;
    Tensor qkv, attention_saved, attended;
    Norm mlp_norm;
    Tensor expanded, activated;
  };

  DecoderActivations(const ModelShape& shape, const Backend& backend, Allocate allocate);

  // Under activation checkpointing, the blocks share all but their inputs.
  std::vector<Block> blocks;
  Norm final_norm;
  Tensor logits, row_losses;
  Tensor d_residual;
  // All layers share these. The narrow one holds what a branch adds to the residual stream, and the
  // wide one the gradient of `qkv` or of `expanded`.
  Tensor narrow_scratch, wide_scratch, attention_scratch;
  // Only Llama has these. The scratch holds the grouped queries, keys and values, or the gradient
  // of `activated`.
  Tensor llama_scratch, rotary_angles;
};

}  // namespace ringfault
