#include "ringfault/train/model/layout.hpp"

#include <fmt/core.h>

namespace ringfault {

Layout::Layout(const ModelShape& model_shape) : shape(model_shape) {
  const std::int64_t width = shape.width;
  token_table = add_parameter("wte.weight", {shape.vocabulary, width});
  position_table = add_parameter("wpe.weight", {shape.positions, width});
  for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
    const auto name = [&](const char* part) { return fmt::format("h.{}.{}", layer, part); };
    blocks.push_back({.attention_norm = add_norm(name("ln_1")),
                      .qkv = add_linear(name("attn.c_attn"), width, 3 * width),
                      .attention_product = add_product(name("attn.context"), 3 * width, width),
                      .attention_projection = add_linear(name("attn.c_proj"), width, width),
                      .mlp_norm = add_norm(name("ln_2")),
                      .expansion = add_linear(name("mlp.c_fc"), width, 4 * width),
                      .mlp_projection = add_linear(name("mlp.c_proj"), 4 * width, width)});
  }
  final_norm = add_norm("ln_f");
  output_table =
      shape.tied ? token_table : add_parameter("lm_head.weight", {shape.vocabulary, width});
  output_product = add_product("lm_head", width, shape.vocabulary);
}

int Layout::add_parameter(std::string name, std::vector<std::int64_t> dimensions) {
  std::int64_t count = 1;
  for (const std::int64_t dimension : dimensions) count *= dimension;
  parameters.push_back({std::move(name), std::move(dimensions), parameter_count, count});
  parameter_count += count;
  return static_cast<int>(parameters.size()) - 1;
}

int Layout::add_product(std::string name, std::int64_t inputs, std::int64_t outputs) {
  products.push_back({std::move(name), shape.tokens() * outputs, shape.tokens() * inputs});
  return static_cast<int>(products.size()) - 1;
}

Layout::Norm Layout::add_norm(const std::string& name) {
  return {add_parameter(name + ".weight", {shape.width}),
          add_parameter(name + ".bias", {shape.width})};
}

Layout::Linear Layout::add_linear(const std::string& name, std::int64_t inputs,
                                  std::int64_t outputs) {
  return {add_parameter(name + ".weight", {inputs, outputs}),
          add_parameter(name + ".bias", {outputs}), add_product(name, inputs, outputs)};
}

}  // namespace ringfault
