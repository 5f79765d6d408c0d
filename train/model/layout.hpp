#pragma once

#include <string>
#include <vector>

#include "ringfault/kernels/tensor.hpp"
#include "ringfault/train/model/shape.hpp"

namespace ringfault {

// A named tensor inside the one flat tensor of all weights. Gradient and optimizer state have the
// same layout.
struct Parameter {
  // Hugging Face's name and dimensions: a linear layer's weight is [inputs, outputs].
  std::string name;
  std::vector<std::int64_t> dimensions;
  std::int64_t offset = 0;
  std::int64_t count = 0;

  Tensor in(Tensor flat) const { return flat.slice(offset, count); }
};

// A matrix product of the forward pass, with the product that gives its input's gradient.
struct ProductSite {
  std::string name;
  std::int64_t output_count = 0;
  std::int64_t input_count = 0;
};

// The names and places of everything in a GPT-2. The nested structs hold indices into the lists.
struct Layout {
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

  explicit Layout(const ModelShape& model_shape);

  ModelShape shape;
  std::vector<Parameter> parameters;
  std::vector<ProductSite> products;
  std::int64_t parameter_count = 0;

  int token_table = 0, position_table = 0;
  std::vector<Block> blocks;
  Norm final_norm{};
  // The token table again, if tied.
  int output_table = 0;
  int output_product = 0;

 private:
  int add_parameter(std::string name, std::vector<std::int64_t> dimensions);
  int add_product(std::string name, std::int64_t inputs, std::int64_t outputs);
  Norm add_norm(const std::string& name);
  Linear add_linear(const std::string& name, std::int64_t inputs, std::int64_t outputs);
};

}  // namespace ringfault
