#pragma once

#include "ringfault/train/model/layout.hpp"
#include "ringfault/train/model/shape.hpp"

namespace ringfault {

// GPT-2's layers, as indices into Layout::parameters and Layout::products.
struct Gpt2Layout : Layout {
  struct Norm {
    int gain, bias;
  };
  struct Linear {
    int weight, bias, product;
  };
  struct Block {
    Norm attention_norm;
    Linear qkv;
    int attention_product;
    Linear attention_projection;
    Norm mlp_norm;
    Linear expansion, mlp_projection;
  };

  explicit Gpt2Layout(const ModelShape& model_shape);

  ModelShape shape;
  int token_table = 0, position_table = 0;
  std::vector<Block> blocks;
  Norm final_norm{};
  // In a tied model, this is the token table.
  int output_table = 0;
  int output_product = 0;

 private:
  Norm add_norm(const std::string& name);
  Linear add_linear(const std::string& name, std::int64_t inputs, std::int64_t outputs);
};

}  // namespace ringfault
