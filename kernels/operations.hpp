#pragma once

#include <array>
#include <cstdint>
#include <variant>

#include "ringfault/kernels/rules/update_rule.hpp"
#include "ringfault/kernels/tensor.hpp"

// What a device can compute. docs/arithmetic.md gives the order of each operation's arithmetic.
// Matrices are row-major. Activations and their gradients are fp32 or bf16, alike within one
// operation; all else is fp32. `d_x` is the gradient of the loss with respect to x.
namespace ringfault::op {

// A sum over a row has this many partial sums: a warp, or a few SIMD vectors.
inline constexpr int kRowPartials = 32;
// Attention skips the masked part in squares of this size.
inline constexpr int kCausalBlock = 16;
inline constexpr float kLayerNormEpsilon = 1e-5F;

// out[rows, columns] = a[rows, depth] b[depth, columns] + bias[columns]. If `a` is bf16, an fp32
// `b` is rounded to bf16 first.
struct MatMul {
  Tensor a, b, bias, out;
  std::int64_t rows = 0, columns = 0, depth = 0;
  bool a_transposed = false, b_transposed = false;
};

// Adds up the rows of `input`, whose width is that of `out`.
struct ColumnSum {
  Tensor input, out;
};

// `tokens` holds whole sequences of length `context`.
struct Embed {
  Tensor tokens, token_table, position_table, out;
  std::int64_t context = 0, width = 0;
};

// Adds to d_token_table, and overwrites d_position_table.
struct EmbedBackward {
  Tensor tokens, d_out, d_token_table, d_position_table;
  std::int64_t context = 0, width = 0;
};

// With an addend, first sum = input + addend, and that is normalised: a residual connection.
// `moments` keeps each row's mean and inverse deviation.
struct LayerNorm {
  Tensor input, addend, sum, gain, bias, out, moments;
};

// Adds to d_input, which is the gradient of the residual stream. `input` is what was normalised.
struct LayerNormBackward {
  Tensor input, moments, gain, d_out, d_input, d_gain, d_bias;
};

struct Gelu {
  Tensor input, out;
};

// Turns d_out into d_input in place.
struct GeluBackward {
  Tensor input, gradient;
};

struct AttentionShape {
  std::int64_t batch = 0, context = 0, heads = 0, head_width = 0;
};

// Causal self-attention. A row of `qkv` holds all heads' queries, then keys, then values. What
// `saved` and `scratch` hold is the back end's business; Backend::attention_memory sizes them.
struct Attention {
  AttentionShape shape;
  Tensor qkv, out, saved, scratch;
};

struct AttentionBackward {
  AttentionShape shape;
  Tensor qkv, d_out, d_qkv, saved, scratch;
};

// Gives the mean loss over the rows, and turns `logits` into its gradient in place.
struct CrossEntropy {
  Tensor logits, targets, row_losses, loss;
};

// into = (into + addend) * scale
struct Accumulate {
  Tensor into, addend;
  float scale = 1;
};

// Writes a Summary of an fp32 tensor.
struct Summarize {
  // The sum of squares: partial sums within a block, then partial sums over the blocks.
  static constexpr std::int64_t kBlock = 8192;
  static constexpr int kPartialsInBlock = 64;
  static constexpr int kPartialsOverBlocks = 1024;

  // What a GPU keeps between its two passes over `count` elements: 40 bytes for each block.
  static constexpr std::int64_t scratch_bytes(std::int64_t count) {
    return (count + kBlock - 1) / kBlock * 40;
  }

  // `scratch` is 8-byte aligned. If it is empty, a GPU allocates that memory itself.
  Tensor input, out, scratch;
};

// Writes the 8-byte fingerprint of a tensor of any type.
struct Fingerprint {
  Tensor input, out;
};

// A list of *pairs* is all their values, and then all their magnitudes. Row r of `matrix` gives the
// pair of sum(m[r,k] w[k].value) and sum(|m[r,k]| w[k].magnitude), plus the one pair in `addend`.
// Empty weights are ones. Unless transposed, the matrix may end early, as if in zeros.
struct Checksum {
  Tensor matrix, weights, addend, out;
  std::int64_t rows = 0, columns = 0;
  bool transposed = false;
};

// Writes the largest difference between two lists of pairs, each divided by a bound that is made
// of their magnitudes.
struct Residual {
  Tensor measured, expected, out;
  float by_measured = 0, by_expected = 0;
};

// Clips by the norm in `summary`, then by value, and takes one optimizer step. A limit of 0 is
// none.
struct Update {
  UpdateRule rule;
  rules::UpdateClock clock;
  Tensor weights, gradient, summary;
  std::array<Tensor, kMostOptimizerStates> states;
  double clip_norm = 0;
  float clip_value = 0;
  // If not empty, only these distinct rows and their state change.
  Tensor rows;
  std::int64_t row_width = 0;
};

// Element i * stride of `target` becomes (bits & keep) ^ patterns[i], where a bf16 is the upper
// half of 32 bits. `log` gets the value before and after as two floats.
struct Corrupt {
  Tensor target, patterns, log;
  std::int64_t stride = 1;
  std::uint32_t keep = 0;
};

struct Zero {
  Tensor target;
};

}  // namespace ringfault::op

namespace ringfault {

using Operation =
    std::variant<op::MatMul, op::ColumnSum, op::Embed, op::EmbedBackward, op::LayerNorm,
                 op::LayerNormBackward, op::Gelu, op::GeluBackward, op::Attention,
                 op::AttentionBackward, op::CrossEntropy, op::Accumulate, op::Summarize,
                 op::Fingerprint, op::Update, op::Corrupt, op::Zero, op::Checksum, op::Residual>;

}  // namespace ringfault
