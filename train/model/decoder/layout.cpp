#include "ringfault/train/model/decoder/layout.hpp"

#include <fmt/core.h>

namespace ringfault {

DecoderLayout::DecoderLayout(const ModelShape& model_shape)
    : Layout{model_shape.tokens()}, shape(model_shape) {
  shape.family == Family::llama ? add_llama() : add_gpt2();
  output = {
      add_module({"lm_head", Module::Kind::linear, shape.width, shape.vocabulary, true}),
      shape.tied ? token_table : add_weights("lm_head.weight", {shape.vocabulary, shape.width})};
  for (int module = 0; module < final_norm.module; ++module)
    modules[module].is_recomputed = shape.recompute;
  for (const Block& block : blocks) modules[block.attention_norm.module].starts_block = true;
}

void DecoderLayout::add_gpt2() {
  using enum Module::Kind;
  const std::int64_t width = shape.width;
  const auto add_linear = [&](const std::string& name, std::int64_t inputs, std::int64_t outputs) {
    return Layer{add_module({name, linear, inputs, outputs}),
                 add_weights(name + ".weight", {inputs, outputs}),
                 add_weights(name + ".bias", {outputs})};
  };
  token_table = add_weights("wte.weight", {shape.vocabulary, width});
  position_table = add_weights("wpe.weight", {shape.positions, width});
  for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
    const auto name = [&](const char* part) { return fmt::format("h.{}.{}", layer, part); };
    blocks.push_back(
        {.attention_norm = add_norm(name("ln_1")),
         .qkv = add_linear(name("attn.c_attn"), width, 3 * width),
         .attention = add_module({name("attn.context"), attention, 3 * width, width}),
         .attention_projection = add_linear(name("attn.c_proj"), width, width),
         .mlp_norm = add_norm(name("ln_2")),
         .expansion = add_linear(name("mlp.c_fc"), width, 4 * width),
         .activation = add_module({name("mlp.act"), activation_function, 4 * width, 4 * width}),
         .mlp_projection = add_linear(name("mlp.c_proj"), 4 * width, width)});
  }
  final_norm = add_norm("ln_f");
}

void DecoderLayout::add_llama() {
  using enum Module::Kind;
  using Parts = std::vector<std::pair<const char*, std::int64_t>>;
  const std::int64_t width = shape.width, mlp = shape.mlp_width;
  const std::int64_t queries = shape.heads * shape.head_width;
  const std::int64_t keys = shape.kv_heads * shape.head_width;
  token_table = add_weights("embed_tokens.weight", {shape.vocabulary, width});
  for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
    const auto name = [&](const char* part) { return fmt::format("layers.{}.{}", layer, part); };
    const auto add_linear = [&](const char* module, std::int64_t inputs, const Parts& parts) {
      Weights all{parameter_count};
      for (const auto& [part, outputs] : parts)
        all.count += add_weights(name(part) + ".weight", {outputs, inputs}).count;
      return Layer{add_module({name(module), linear, inputs, all.count / inputs, true}), all};
    };
    blocks.push_back(
        {.attention_norm = add_norm(name("input_layernorm")),
         .qkv = add_linear("self_attn.qkv_proj", width,
                           {{"self_attn.q_proj", queries},
                            {"self_attn.k_proj", keys},
                            {"self_attn.v_proj", keys}}),
         .attention = add_module({name("self_attn.context"), attention, 3 * queries, queries}),
         .attention_projection =
             add_linear("self_attn.o_proj", queries, {{"self_attn.o_proj", width}}),
         .mlp_norm = add_norm(name("post_attention_layernorm")),
         .expansion =
             add_linear("mlp.gate_up_proj", width, {{"mlp.gate_proj", mlp}, {"mlp.up_proj", mlp}}),
         .activation = add_module({name("mlp.act_fn"), activation_function, 2 * mlp, mlp}),
         .mlp_projection = add_linear("mlp.down_proj", mlp, {{"mlp.down_proj", width}})});
  }
  final_norm = add_norm("norm");
}

DecoderLayout::Weights DecoderLayout::add_weights(std::string name,
                                                  std::vector<std::int64_t> dimensions) {
  const int index = add_parameter(std::move(name), std::move(dimensions));
  return {parameters[index].offset, parameters[index].count};
}

int DecoderLayout::add_module(Module module) {
  modules.push_back(std::move(module));
  return static_cast<int>(modules.size()) - 1;
}

DecoderLayout::Layer DecoderLayout::add_norm(const std::string& name) {
  return {add_module({name, Module::Kind::norm, shape.width, shape.width}),
          add_weights(name + ".weight", {shape.width}),
          shape.family == Family::llama ? Weights() : add_weights(name + ".bias", {shape.width})};
}

}  // namespace ringfault
