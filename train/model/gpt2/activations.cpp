#include "ringfault/train/model/gpt2/activations.hpp"

namespace ringfault {

Gpt2Activations::Gpt2Activations(const ModelShape& shape, const Backend& backend,
                                 Allocate allocate) {
  const auto rows = [&](std::int64_t width) {
    return allocate(shape.activations, shape.tokens() * width);
  };
  const auto norm = [&] {
    return Norm{rows(shape.width), rows(shape.width), allocate(DType::f32, 2 * shape.tokens())};
  };
  const AttentionMemory attention = backend.attention_memory(shape.attention());
  for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
    blocks.push_back({.attention_norm = norm(),
                      .qkv = rows(3 * shape.width),
                      .attention_saved = allocate(DType::f32, attention.saved),
                      .attended = rows(shape.width),
                      .mlp_norm = norm(),
                      .expanded = rows(4 * shape.width),
                      .activated = rows(4 * shape.width)});
  }
  final_norm = norm();
  logits = rows(shape.vocabulary);
  row_losses = allocate(DType::f32, shape.tokens());
  d_residual = rows(shape.width);
  narrow_scratch = rows(shape.width);
  wide_scratch = rows(4 * shape.width);
  attention_scratch = allocate(DType::f32, attention.scratch);
}

}  // namespace ringfault
