#include "ringfault/train/model/gpt2/layout.hpp"

#include <fmt/core.h>

namespace ringfault {

Gpt2Layout::Gpt2Layout(const ModelShape& model_shape)
    : Layout{model_shape.tokens()}, shape(model_shape) {
  const std::int64_t width = shape.width;
  token_table = add_parameter("wte.weight", {shape.vocabulary, width});
  position_table = add_parameter("wpe.weight", {shape.positions, width});
  for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
    const auto name = [&](const char* part) { return fmt::format("h.{}.{}", layer, part); };
    blocks.push_back({.attention_norm = add_norm(name("ln_1")),
                      .qkv = add_linear(name("attn.c_attn"), width, 3 * width),
                      .attention_product = add_product(name("attn.context"), 3 * width, width, {}),
                      .attention_projection = add_linear(name("attn.c_proj"), width, width),
                      .mlp_norm = add_norm(name("ln_2")),
                      .expansion = add_linear(name("mlp.c_fc"), width, 4 * width),
                      .mlp_projection = add_linear(name("mlp.c_proj"), 4 * width, width)});
  }
  final_norm = add_norm("ln_f");
  output_table =
      shape.tied ? token_table : add_parameter("lm_head.weight", {shape.vocabulary, width});
  output_product = add_product("lm_head", width, shape.vocabulary, output_table);
}

Gpt2Layout::Norm Gpt2Layout::add_norm(const std::string& name) {
  return {add_parameter(name + ".weight", {shape.width}),
          add_parameter(name + ".bias", {shape.width})};
}

Gpt2Layout::Linear Gpt2Layout::add_linear(const std::string& name, std::int64_t inputs,
                                          std::int64_t outputs) {
  const int weight = add_parameter(name + ".weight", {inputs, outputs});
  const int bias = add_parameter(name + ".bias", {outputs});
  return {weight, bias, add_product(name, inputs, outputs, weight)};
}

}  // namespace ringfault
