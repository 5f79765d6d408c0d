#include "ringfault/kernels/cuda/fast/kernels.cuh"
#include "ringfault/kernels/cuda/fast/softmax.cuh"

// Attention as batched products. Each head's matrix is first made contiguous, so that one stride
// reaches them all. A "square" is [context, context], and a "panel" is a band of its rows or
// columns; a product covers a panel only as far as the diagonal, which skips most of the mask.
namespace ringfault::cuda::fast {
namespace {

constexpr std::int64_t kPanel = 256;

RINGFAULT_PORTABLE std::int64_t panel_end(std::int64_t t, std::int64_t context) {
  return lesser((t / kPanel + 1) * kPanel, context);
}

// Between rows of [parts, heads, head_width] and [parts, batch, heads, context, head_width].
template <class Stored>
__global__ void regroup_kernel(Stored* by_token, Stored* by_head, op::AttentionShape shape,
                               std::int64_t parts, bool to_heads) {
  const std::int64_t packs = divide_up(shape.head_width, kPack);
  const std::int64_t tasks = shape.batch * shape.context * parts * shape.heads * packs;
  for (std::int64_t task = grid_thread(); task < tasks; task += grid_threads()) {
    const std::int64_t column = task % packs * kPack;
    const std::int64_t piece = task / packs;
    const std::int64_t token = piece / (shape.heads * parts);
    const std::int64_t sequence = piece / shape.heads % parts * shape.batch + token / shape.context;
    const std::int64_t row =
        (sequence * shape.heads + piece % shape.heads) * shape.context + token % shape.context;
    Stored* in_token = by_token + piece * shape.head_width + column;
    Stored* in_head = by_head + row * shape.head_width + column;
    const Floats values = load_pack(to_heads ? in_token : in_head, shape.head_width - column);
    store_pack(to_heads ? in_head : in_token, shape.head_width - column,
               [&](int i) { return values.at[i]; });
  }
}

template <class Stored>
__global__ void packed_softmax_kernel(Stored* scores, std::int64_t rows, std::int64_t context,
                                      float scale) {
  for (std::int64_t index = grid_warp(); index < rows; index += grid_warps()) {
    Stored* row = scores + index * context;
    const std::int64_t t = index % context;
    const std::int64_t end = panel_end(t, context);
    const Softmax softmax(row, t + 1, scale);
    for_own_packs(end, [&](std::int64_t first) {
      const Floats values = load_pack(row + first, t + 1 - first);
      store_pack(row + first, end - first,
                 [&](int i) { return first + i <= t ? softmax.of(values.at[i]) : 0.0F; });
    });
  }
}

template <class Stored>
__global__ void packed_softmax_backward_kernel(const Stored* probabilities, Stored* gradient,
                                               std::int64_t rows, std::int64_t context,
                                               float scale) {
  for (std::int64_t index = grid_warp(); index < rows; index += grid_warps()) {
    const Stored* p_row = probabilities + index * context;
    Stored* row = gradient + index * context;
    const std::int64_t t = index % context;
    const std::int64_t end = panel_end(t, context);
    float expected = 0;
    for_own_packs(t + 1, [&](std::int64_t first) {
      const Floats p = load_pack(p_row + first, t + 1 - first);
      const Floats d = load_pack(row + first, t + 1 - first);
      for (int i = 0; i < kPack; ++i) expected = fmaf(p.at[i], d.at[i], expected);
    });
    expected = warp_sum(expected);
    for_own_packs(end, [&](std::int64_t first) {
      const Floats p = load_pack(p_row + first, t + 1 - first);
      const Floats d = load_pack(row + first, t + 1 - first);
      store_pack(row + first, end - first, [&](int i) {
        return first + i <= t ? p.at[i] * (d.at[i] - expected) * scale : 0.0F;
      });
    });
  }
}

// Saved and scratch memory both hold the squares, and then sets of heads.
struct HeadProducts {
  op::AttentionShape shape;
  DType type;
  const Tools& tools;

  std::int64_t rows() const { return shape.batch * shape.heads * shape.context; }
  float scale() const { return 1.0F / std::sqrt(static_cast<float>(shape.head_width)); }

  Operand squares(Tensor memory) const {
    return {{memory.address, rows() * shape.context, type},
            shape.context,
            shape.context * shape.context};
  }
  Operand heads(Tensor memory, int set) const {
    const Tensor all{memory.address, memory.count, type};
    const std::int64_t count = rows() * shape.head_width;
    return {all.slice(rows() * shape.context + set * count, count), shape.head_width,
            shape.context * shape.head_width};
  }

  void regroup(Tensor by_token, Operand first_set, bool to_heads) const {
    with_type_of(by_token, [&](auto stored) {
      using Stored = decltype(stored);
      tools.queue.launch(regroup_kernel<Stored>, blocks_for_packs(by_token.count),
                         pointer<Stored>(by_token), pointer<Stored>(first_set.tensor), shape,
                         by_token.count / first_set.tensor.count, to_heads);
    });
  }

  template <class Product>
  void for_each_panel(const Product& product) const {
    for (std::int64_t first = 0; first < shape.context; first += kPanel) {
      product(first, panel_end(first, shape.context));
    }
  }
  void multiply(Operand a, Operand b, Operand out, GemmShape product) const {
    product.batch = shape.batch * shape.heads;
    tools.blas.multiply(a, b, out, product);
  }

  void pair_up(Operand left, Operand right, Operand out) const {
    for_each_panel([&](std::int64_t first, std::int64_t end) {
      multiply(left.from(first), right.transposed(), out.from(first),
               {end - first, end, shape.head_width});
    });
  }
  void mix(Operand square, Operand values, Operand out) const {
    for_each_panel([&](std::int64_t first, std::int64_t end) {
      multiply(square.from(first), values, out.from(first), {end - first, shape.head_width, end});
    });
  }
  void mix_transposed(Operand square, Operand values, Operand out) const {
    for_each_panel([&](std::int64_t first, std::int64_t end) {
      multiply(square.from(first, first).transposed(), values.from(first), out.from(first),
               {end - first, shape.head_width, shape.context - first});
    });
  }
};

enum HeadSet : std::uint8_t { kQueries, kKeys, kValues, kOutputs };

}  // namespace

AttentionMemory attention_memory(const op::AttentionShape& shape) {
  const std::int64_t rows = shape.batch * shape.heads * shape.context;
  return {rows * (shape.context + 3 * shape.head_width),
          rows * (shape.context + 4 * shape.head_width)};
}

void run(const op::Attention& args, const Tools& tools) {
  const HeadProducts all{args.shape, args.qkv.type, tools};
  const Operand probabilities = all.squares(args.saved);
  all.regroup(args.qkv, all.heads(args.saved, kQueries), true);
  all.pair_up(all.heads(args.saved, kQueries), all.heads(args.saved, kKeys), probabilities);
  with_type_of(args.qkv, [&](auto stored) {
    using Stored = decltype(stored);
    tools.queue.launch(packed_softmax_kernel<Stored>, blocks_for_warps(all.rows()),
                       pointer<Stored>(args.saved), all.rows(), args.shape.context, all.scale());
  });
  all.mix(probabilities, all.heads(args.saved, kValues), all.heads(args.scratch, kOutputs));
  all.regroup(args.out, all.heads(args.scratch, kOutputs), false);
}

void run(const op::AttentionBackward& args, const Tools& tools) {
  const HeadProducts all{args.shape, args.qkv.type, tools};
  const Operand d_scores = all.squares(args.scratch);
  const Operand d_out = all.heads(args.scratch, kOutputs);
  all.regroup(args.d_out, d_out, true);
  all.mix_transposed(all.squares(args.saved), d_out, all.heads(args.scratch, kValues));
  all.pair_up(d_out, all.heads(args.saved, kValues), d_scores);
  with_type_of(args.qkv, [&](auto stored) {
    using Stored = decltype(stored);
    tools.queue.launch(packed_softmax_backward_kernel<Stored>, blocks_for_warps(all.rows()),
                       pointer<Stored>(args.saved), pointer<Stored>(args.scratch), all.rows(),
                       args.shape.context, all.scale());
  });
  all.mix(d_scores, all.heads(args.saved, kKeys), all.heads(args.scratch, kQueries));
  all.mix_transposed(d_scores, all.heads(args.saved, kQueries), all.heads(args.scratch, kKeys));
  all.regroup(args.d_qkv, all.heads(args.scratch, kQueries), false);
}

}  // namespace ringfault::cuda::fast
