#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ringfault/kernels/tensor.hpp"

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

// A model's parameters and matrix products, each in the order in which the model added them.
struct Layout {
  // These two return the index of the new entry. A product maps `inputs` values of each token to
  // `outputs` values. `weight` is the index of its parameter, which attention does not have.
  int add_parameter(std::string name, std::vector<std::int64_t> dimensions);
  int add_product(std::string name, std::int64_t inputs, std::int64_t outputs,
                  std::optional<int> weight);

  // In one micro-batch.
  std::int64_t tokens = 0;
  std::vector<Parameter> parameters;
  std::vector<ProductSite> products;
  std::int64_t parameter_count = 0;
  // The most rows, columns or depth of any op::MatMul in the forward or the backward pass.
  std::int64_t longest_product_side = 0;
  // The sum of the rows of all op::MatMul that write the gradient of a weight.
  std::int64_t weight_gradient_rows = 0;
};

}  // namespace ringfault
