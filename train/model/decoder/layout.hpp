#pragma once

#include <optional>

#include "ringfault/train/model/layout.hpp"
#include "ringfault/train/model/shape.hpp"

namespace ringfault {

// A decoder of the GPT-2 or the Llama family. The two have the same blocks, with other parts in
// them. `module` is an index into Layout::modules.
struct DecoderLayout : Layout {
  // A run of the flat tensor of all weights. It is empty where a family has no such weights.
  struct Weights {
    std::int64_t offset = 0, count = 0;

    Tensor in(Tensor flat) const { return flat.slice(offset, count); }
  };
  // A norm or a linear layer. Llama's parameters for the queries, keys and values lie side by side,
  // and are one layer. So are those for the gates and the values of SwiGLU.
  struct Layer {
    int module = 0;
    Weights weight, bias;
  };
  struct Block {
    Layer attention_norm, qkv;
    int attention = 0;
    Layer attention_projection, mlp_norm, expansion;
    int activation = 0;
    Layer mlp_projection;
  };

  explicit DecoderLayout(const ModelShape& model_shape);

  ModelShape shape;
  // The token table is the first parameter.
  Weights token_table, position_table;
  std::vector<Block> blocks;
  Layer final_norm;
  // In a tied model, its weight is the token table.
  Layer output;

 private:
  void add_gpt2();
  void add_llama();
  Weights add_weights(std::string name, std::vector<std::int64_t> dimensions);
  int add_module(Module module);
  Layer add_norm(const std::string& name);
};

}  // namespace ringfault
