#include "ringfault/kernels/cuda/kernels.cuh"

namespace ringfault::cuda {
namespace {

struct EmbedShape {
  std::int64_t rows, context, width;
};

template <class Stored>
__global__ void embed_kernel(const std::uint32_t* tokens, const float* token_table,
                             const float* position_table, Stored* out, EmbedShape shape) {
  for (std::int64_t i = grid_thread(); i < shape.rows * shape.width; i += grid_threads()) {
    const float token = token_table[tokens[i / shape.width] * shape.width + i % shape.width];
    out[i] = narrow<Stored>(position_table == nullptr
                                ? token
                                : token + position_table[i % (shape.context * shape.width)]);
  }
}

template <class Stored>
__global__ void position_backward_kernel(const Stored* d_out, float* d_table, std::int64_t count,
                                         EmbedShape shape) {
  const std::int64_t sequence = shape.context * shape.width;
  for (std::int64_t i = grid_thread(); i < count; i += grid_threads()) {
    float sum = 0;
    for (std::int64_t j = i; i < sequence && j < shape.rows * shape.width; j += sequence)
      sum += widen(d_out[j]);
    d_table[i] = canonical(sum);
  }
}

// A thread owns one column of all tokens with one remainder, and adds their rows in order. So no
// two threads meet, and no atomic is needed.
constexpr std::uint32_t kTokenClasses = 64;

template <class Stored>
__global__ void token_backward_kernel(const std::uint32_t* tokens, const Stored* d_out,
                                      float* d_table, EmbedShape shape) {
  for (std::int64_t i = grid_thread(); i < kTokenClasses * shape.width; i += grid_threads()) {
    const std::int64_t remainder = i / shape.width;
    const std::int64_t column = i % shape.width;
    for (std::int64_t row = 0; row < shape.rows; ++row) {
      if (tokens[row] % kTokenClasses != remainder) continue;
      float& sum = d_table[tokens[row] * shape.width + column];
      sum = canonical(sum + widen(d_out[row * shape.width + column]));
    }
  }
}

}  // namespace

void run(const op::Embed& args, const Queue& queue) {
  with_type_of(args.out, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(embed_kernel<Stored>, blocks_for_threads(args.out.count),
                 pointer<std::uint32_t>(args.tokens), pointer<float>(args.token_table),
                 args.position_table.empty() ? nullptr : pointer<float>(args.position_table),
                 pointer<Stored>(args.out),
                 EmbedShape{args.tokens.count, args.context, args.width});
  });
}

void run(const op::EmbedBackward& args, const Queue& queue) {
  const EmbedShape shape{args.tokens.count, args.context, args.width};
  const Tensor d_positions = args.d_position_table;
  with_type_of(args.d_out, [&](auto stored) {
    using Stored = decltype(stored);
    const auto* d_out = pointer<Stored>(args.d_out);
    queue.launch(position_backward_kernel<Stored>, blocks_for_threads(d_positions.count), d_out,
                 pointer<float>(d_positions), d_positions.count, shape);
    queue.launch(token_backward_kernel<Stored>, blocks_for_threads(kTokenClasses * args.width),
                 pointer<std::uint32_t>(args.tokens), d_out, pointer<float>(args.d_token_table),
                 shape);
  });
}

}  // namespace ringfault::cuda
