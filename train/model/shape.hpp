#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ringfault/core/scenario/table.hpp"
#include "ringfault/kernels/operations.hpp"

namespace ringfault {

class WeightsFile;

enum class Family : std::uint8_t { gpt2, llama };

// Llama's rotary positions. Llama 3.1 slows the frequencies whose wavelength is long against the
// context of its first training; a `factor` of 1 leaves them as they are.
struct RotarySettings {
  double theta = 10'000;
  double factor = 1, low_frequency_factor = 1, high_frequency_factor = 4;
  double original_context = 8192;
};

// The sizes of a model and of the micro-batch that goes through it.
struct ModelShape {
  std::int64_t layers = 2;
  std::int64_t width = 64;
  std::int64_t heads = 4;
  std::int64_t context = 64;
  // Rows of the position table. A weights file can have more than the context uses.
  std::int64_t positions = 64;
  std::int64_t vocabulary = 256;
  std::int64_t micro_batch = 4;
  DType activations = DType::f32;
  // Whether the output layer is the token table. If not, that table's gradient is sparse.
  bool tied = true;
  // Activation checkpointing: each block's forward pass runs again in the backward pass.
  bool recompute = false;
  Family family = Family::gpt2;
  std::int64_t head_width = width / heads;
  std::int64_t kv_heads = heads;
  std::int64_t mlp_width = 4 * width;
  float norm_epsilon = op::kLayerNormEpsilon;
  RotarySettings rotary;

  std::int64_t tokens() const { return micro_batch * context; }
  op::AttentionShape attention() const { return {micro_batch, context, heads, head_width}; }
};

// A key that is left out takes its value from `weights`, if not null; one that is given must agree.
ModelShape read_model_shape(const Table& model, const Table& train, const WeightsFile* weights,
                            std::int64_t usual_vocabulary, std::vector<std::string>& notes);

}  // namespace ringfault
