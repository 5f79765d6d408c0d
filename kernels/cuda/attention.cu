#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/product.cuh"
#include "ringfault/kernels/cuda/warp.cuh"

namespace ringfault::cuda {
namespace {

// Products read a row up to here, so the masked entries before it must be 0.
__device__ std::int64_t causal_block_end(std::int64_t t, std::int64_t context) {
  return lesser(divide_up(t + 1, op::kCausalBlock) * op::kCausalBlock, context);
}

__global__ void softmax_kernel(float* scores, std::int64_t rows, std::int64_t context,
                               float scale) {
  for (std::int64_t index = grid_warp(); index < rows; index += grid_warps()) {
    float* row = scores + index * context;
    const std::int64_t t = index % context;
    const float largest = row_largest(t + 1, [&](std::int64_t j) { return row[j] * scale; });
    const float share = 1.0F / row_sum(t + 1, [&](std::int64_t j) {
                          return row[j] = scalar::exponential(row[j] * scale - largest);
                        });
    for (std::int64_t j = lane(); j < causal_block_end(t, context); j += kWarp) {
      row[j] = j <= t ? row[j] * share : 0.0F;
    }
  }
}

__global__ void softmax_backward_kernel(const float* probabilities, float* gradient,
                                        std::int64_t rows, std::int64_t context, float scale) {
  for (std::int64_t index = grid_warp(); index < rows; index += grid_warps()) {
    const float* p = probabilities + index * context;
    float* row = gradient + index * context;
    const std::int64_t t = index % context;
    const float expected = row_sum(t + 1, [&](std::int64_t j) { return p[j] * row[j]; });
    for (std::int64_t j = lane(); j < causal_block_end(t, context); j += kWarp) {
      row[j] = j <= t ? p[j] * (row[j] - expected) * scale : 0.0F;
    }
  }
}

// Views of all heads at once. A "square" is [context, context].
template <class Stored>
struct Heads {
  op::AttentionShape shape;
  const Queue& queue;

  // Part `part` of a tensor whose rows hold `parts` sets of heads.
  Matrices<Stored> of(Tensor tensor, int part, int parts) const {
    const std::int64_t width = shape.heads * shape.head_width;
    return {pointer<Stored>(tensor) + part * width, parts * width, 1, shape.context * parts * width,
            shape.head_width};
  }
  Matrices<float> squares(Tensor tensor) const {
    const std::int64_t square = shape.context * shape.context;
    return {pointer<float>(tensor), shape.context, 1, shape.heads * square, square};
  }
  std::int64_t rows() const { return shape.batch * shape.heads * shape.context; }
  float scale() const { return 1.0F / std::sqrt(static_cast<float>(shape.head_width)); }

  void pair_up(Matrices<Stored> left, Matrices<Stored> right, Matrices<float> out) const {
    multiply(queue, left, right.transposed(), out,
             {shape.context, shape.context, shape.head_width, shape.batch, shape.heads,
              Causal::lower_outputs});
  }
  void mix(Matrices<float> square, bool transposed, Matrices<Stored> values,
           Matrices<Stored> out) const {
    multiply(queue, transposed ? square.transposed() : square, values, out,
             {shape.context, shape.head_width, shape.context, shape.batch, shape.heads,
              transposed ? Causal::terms_from_row : Causal::terms_up_to_row});
  }
};

}  // namespace

void run(const op::Attention& args, const Queue& queue) {
  with_type_of(args.qkv, [&](auto stored) {
    const Heads<decltype(stored)> heads{args.shape, queue};
    const Matrices<float> probabilities = heads.squares(args.saved);
    heads.pair_up(heads.of(args.qkv, 0, 3), heads.of(args.qkv, 1, 3), probabilities);
    queue.launch(softmax_kernel, blocks_for_warps(heads.rows()), probabilities.data, heads.rows(),
                 args.shape.context, heads.scale());
    heads.mix(probabilities, false, heads.of(args.qkv, 2, 3), heads.of(args.out, 0, 1));
  });
}

void run(const op::AttentionBackward& args, const Queue& queue) {
  with_type_of(args.qkv, [&](auto stored) {
    const Heads<decltype(stored)> heads{args.shape, queue};
    const Matrices<float> probabilities = heads.squares(args.saved);
    const Matrices<float> d_scores = heads.squares(args.scratch);
    const auto d_out = heads.of(args.d_out, 0, 1);
    heads.mix(probabilities, true, d_out, heads.of(args.d_qkv, 2, 3));
    heads.pair_up(d_out, heads.of(args.qkv, 2, 3), d_scores);
    queue.launch(softmax_backward_kernel, blocks_for_warps(heads.rows()), probabilities.data,
                 d_scores.data, heads.rows(), args.shape.context, heads.scale());
    heads.mix(d_scores, false, heads.of(args.qkv, 1, 3), heads.of(args.d_qkv, 0, 3));
    heads.mix(d_scores, true, heads.of(args.qkv, 0, 3), heads.of(args.d_qkv, 1, 3));
  });
}

}  // namespace ringfault::cuda
