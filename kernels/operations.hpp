#pragma once

#include <array>
#include <cstdint>
#include <span>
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

// The checksums of a matrix add up this many rows at a time.
inline constexpr std::int64_t kSegmentRows = 128;

constexpr std::int64_t segments_in(std::int64_t rows) {
  return (rows + kSegmentRows - 1) / kSegmentRows;
}

// Cuts a matrix into segments of rows, and adds up each column of each segment, with each row times
// its segment_weight(). `sums` and `squares` are [segments, columns], and `squares` adds up the
// elements' squares. It can be empty, and must be if the matrix is stored transposed.
struct SegmentSums {
  Tensor matrix, sums, squares;
  std::int64_t rows = 0, columns = 0;
  bool transposed = false;
};

// The segment sums of a product a b are the segment sums of a, times b.
struct ProductChecksums {
  // The segment sums of a, and their product with b.
  Tensor a_sums, expected;
  // The segment sums of the product itself.
  Tensor sums, squares;
};

// out[rows, columns] = a[rows, depth] b[depth, columns] + bias[columns]. If `a` is bf16, an fp32
// `b` is rounded to bf16 first.
struct MatMul {
  Tensor a, b, bias, out;
  std::int64_t rows = 0, columns = 0, depth = 0;
  bool a_transposed = false, b_transposed = false;
  // Given `a_sums`, the product writes the other three too. It takes the sums from its fp32
  // accumulators, before `out` is rounded. Only an exact back end can do this.
  ProductChecksums checksums;
};

// Writes only the product's `checksums.expected`, for a product that does not write them itself.
struct ExpectedSums {
  MatMul product;
};

// Scores each of a product's segment sums with sum_score(), and keeps the worst score in `worst`.
// Its place is segment * columns + column. See WorstScore for the 8 bytes, which start as zeros.
struct CompareSums {
  MatMul product;
  float relative_limit = 0;
  Tensor worst;
};

// Adds up the rows of `input`, whose width is that of `out`.
struct ColumnSum {
  Tensor input, out;
};

// `tokens` holds whole sequences of length `context`. The position table can be empty.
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
// `moments` keeps each row's mean and inverse deviation. Without a bias this is RMSNorm, which
// takes the mean to be 0.
struct LayerNorm {
  Tensor input, addend, sum, gain, bias, out, moments;
  float epsilon = kLayerNormEpsilon;
};

// Adds to d_input, which is the gradient of the residual stream. `input` is what was normalised.
// For RMSNorm, d_bias is empty.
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

// A row of `input` holds `width` gates and then as many values. out = silu(gate) * value.
struct SwiGlu {
  Tensor input, out;
  std::int64_t width = 0;
};

struct SwiGluBackward {
  Tensor input, d_out, d_input;
  std::int64_t width = 0;
};

struct AttentionShape {
  std::int64_t batch = 0, context = 0, heads = 0, head_width = 0;
};

// Makes attention's `qkv` from rows that have only `kv_heads` keys and values. It turns the queries
// and keys by their position, and repeats each key and value for its group of queries. A row of
// `angles` holds the cosines of one position, and then its sines. With `backward` the gradient goes
// the other way, from `qkv` to `grouped`.
struct Rotary {
  AttentionShape shape;
  std::int64_t kv_heads = 0;
  Tensor angles, grouped, qkv;
  bool backward = false;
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

// A tensor of attention, [sequence, head, position, channel], whose channels lie side by side.
struct Heads {
  Tensor values;
  std::int64_t sequence_step = 0, head_step = 0, position_step = 0;

  constexpr std::int64_t offset(std::int64_t sequence, std::int64_t head,
                                std::int64_t position) const {
    return sequence * sequence_step + head * head_step + position * position_step;
  }
};

// Scores the identities of AttentionSums in each sequence, key head and channel, and keeps the
// worst score as CompareSums does. Its place is (sequence * kv_heads + key head) * head_width +
// channel. The sums include all query heads that share the key head, which are neighbours.
struct AttentionIdentities {
  // For the layout of op::AttentionBackward.
  static AttentionIdentities of(const AttentionBackward& backward, Tensor out) {
    const AttentionShape& shape = backward.shape;
    const std::int64_t width = shape.heads * shape.head_width;
    const auto part = [&](Tensor tensor, std::int64_t index, std::int64_t parts) {
      return Heads{tensor.slice(index * width, tensor.count - index * width),
                   shape.context * parts * width, shape.head_width, parts * width};
    };
    const auto all = [&](Tensor qkv, Tensor last) {
      return std::array{part(qkv, 0, 3), part(qkv, 1, 3), part(qkv, 2, 3), part(last, 0, 1)};
    };
    return {shape, shape.heads, shape.context, all(backward.qkv, out),
            all(backward.d_qkv, backward.d_out)};
  }

  // `shape` is that of the queries, and `keys` is the number of the keys' positions.
  AttentionShape shape;
  std::int64_t kv_heads = 0, keys = 0;
  // The queries, keys, values and output, and their gradients.
  std::array<Heads, 4> x, d_x;
  float relative_limit = 0;
  Tensor worst;
  // Whether the kernel may round its probabilities, and read its own rounded output, as fused
  // kernels do. Those errors do not shrink with the gradients, so the limits allow for them.
  bool rounds_inside = false;
};

// Keeps the operands of a suspect result, before the pass overwrites them. `out` has some slots of
// equal size, and suspect_slot() says which one the last WorstScore in `scores` gets, if any. The
// blocks are copied there as floats, one after another, from the slot's element `first` on.
struct KeepSuspect {
  struct Block {
    Tensor source;
    std::int64_t rows = 0, columns = 0, row_step = 0, column_step = 0;
    // The block starts at major * major_step + minor * minor_step.
    std::int64_t major_step = 0, minor_step = 0;
  };

  Tensor scores, out;
  float threshold = 0;
  // major = place / places_per_major, and minor = place % places_per_major / places_per_minor.
  std::int64_t places_per_major = 1, places_per_minor = 1;
  std::array<Block, 4> blocks;
  std::int64_t slots = 1, first = 0;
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

// Writes a Summary of an fp32 or bf16 tensor. Its fingerprint is that of the tensor's own bytes.
struct Summarize {
  // The sum of squares has partial sums within a block, and then partial sums over the blocks.
  // A block has one partial sum for each element of its first 256 bytes.
  static constexpr std::int64_t kBlock = 8192;
  static constexpr int kBytesOfPartials = 256;
  static constexpr int kPartialsOverBlocks = 1024;

  Tensor input, out;
};

// Writes the 8-byte fingerprint of a tensor of any type.
struct Fingerprint {
  Tensor input, out;
};

// Writes the sum of each row of `matrix`, and then each row's norm, which is the sum of its
// magnitudes. The matrix may end early, as if in zeros.
struct Checksum {
  Tensor matrix, out;
  std::int64_t rows = 0, columns = 0;
  // If set, each element is added with a sign that follows from its position, and the norm is the
  // root of the summed squares. `first` is the position of the matrix's first element.
  bool random_signs = false;
  std::int64_t first = 0;
};

// One tensor of a list. The list itself is in host memory, and may go once it has been dispatched.
// A GPU launches the same few kernels for a whole list as for one tensor.
struct Listed {
  Tensor values;
  // The number of the tensor's result in the operation's `out`.
  std::int64_t slot = 0;
  // Only for SketchList: the position of the first element among the elements of all tensors.
  std::int64_t position = 0;
};

// Summarize for each tensor. The slots of `out` that no tensor names stay as they are.
struct SummarizeList {
  // What a GPU keeps between its two passes: 40 bytes for each block.
  static constexpr std::int64_t scratch_bytes(std::int64_t elements, std::int64_t tensors) {
    return (elements / Summarize::kBlock + tensors) * 40;
  }

  std::span<const Listed> inputs;
  // Both are 8-byte aligned. If `scratch` is empty, a GPU allocates that memory itself.
  Tensor out, scratch;
};

// Fingerprint for each tensor. The slots of `out` that no tensor names become 0.
struct FingerprintList {
  std::span<const Listed> inputs;
  Tensor out;
};

// The positions are cut into segments, and a piece is the part of one tensor in one segment. This
// takes each piece's Checksum in rows of `width`, and adds up the rows' results in a Sums. The
// tensors' slots must rise with their positions, and a piece goes to out[slot + segment].
struct SketchList {
  // `size` adds up the rows' norms, or with random signs the squares of those norms.
  struct Sums {
    double sum = 0, size = 0;
  };

  // What a GPU keeps between its two passes: two floats for each row.
  constexpr std::int64_t scratch_bytes(std::int64_t elements, std::int64_t tensors) const {
    return (elements / width + 2 * tensors) * 8;
  }

  std::span<const Listed> inputs;
  // As in SummarizeList.
  Tensor out, scratch;
  std::int64_t width = 1, rows_per_segment = 1;
  bool random_signs = false;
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
                 op::Fingerprint, op::Update, op::Corrupt, op::Zero, op::Checksum, op::SwiGlu,
                 op::SwiGluBackward, op::Rotary, op::SegmentSums, op::ExpectedSums, op::CompareSums,
                 op::AttentionIdentities, op::KeepSuspect, op::SummarizeList, op::FingerprintList,
                 op::SketchList>;

}  // namespace ringfault
