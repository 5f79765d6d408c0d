#include "ringfault/train/model/decoder/activations.hpp"

#include <algorithm>

namespace ringfault {

DecoderActivations::DecoderActivations(const ModelShape& shape, const Backend& backend,
                                       Allocate allocate) {
  const auto rows = [&](std::int64_t width) {
    return allocate(shape.activations, shape.tokens() * width);
  };
  const auto norm = [&] {
    return Norm{rows(shape.width), rows(shape.width), allocate(DType::f32, 2 * shape.tokens())};
  };
  const bool is_llama = shape.family == Family::llama;
  const std::int64_t queries = shape.heads * shape.head_width;
  const std::int64_t expanded = (is_llama ? 2 : 1) * shape.mlp_width;
  const AttentionMemory attention = backend.attention_memory(shape.attention());
  for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
    if (shape.recompute && layer > 0) {
      blocks.push_back(blocks.front());
      blocks.back().attention_norm.input = rows(shape.width);
      continue;
    }
    blocks.push_back({.attention_norm = norm(),
                      .qkv = rows(3 * queries),
                      .attention_saved = allocate(DType::f32, attention.saved),
                      .attended = rows(queries),
                      .mlp_norm = norm(),
                      .expanded = rows(expanded),
                      .activated = rows(shape.mlp_width)});
  }
  final_norm = norm();
  logits = rows(shape.vocabulary);
  row_losses = allocate(DType::f32, shape.tokens());
  d_residual = rows(shape.width);
  narrow_scratch = rows(std::max(shape.width, queries));
  wide_scratch = rows(std::max(expanded, 3 * queries));
  attention_scratch = allocate(DType::f32, attention.scratch);
  if (!is_llama) return;
  llama_scratch = rows(std::max(shape.mlp_width, queries + 2 * shape.kv_heads * shape.head_width));
  rotary_angles = allocate(DType::f32, shape.context * shape.head_width);
}

}  // namespace ringfault
