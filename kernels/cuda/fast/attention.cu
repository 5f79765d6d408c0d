#include "ringfault/kernels/cuda/fast/kernels.cuh"
#include "ringfault/kernels/cuda/fast/softmax.cuh"
#include "ringfault/kernels/cuda/panels.cuh"

// Attention as batched products, one Panel at a time. Each head's matrix is first made contiguous,
// so that one stride reaches them all.
namespace ringfault::cuda::fast {
namespace {

// Between rows of [parts, heads, head_width] and [parts, batch, heads, context, head_width].
template <class Source, class Target>
__global__ void regroup_kernel(const Source* source, Target* target, op::AttentionShape shape,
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
    const Floats values = load_pack(source + (to_heads ? piece : row) * shape.head_width + column,
                                    shape.head_width - column);
    store_pack(target + (to_heads ? row : piece) * shape.head_width + column,
               shape.head_width - column, [&](int i) { return values.at[i]; });
  }
}

// Turns dot products into probabilities. If `gradient` is set, it also turns the gradient of the
// probabilities into that of the dot products. A lane reads back only what it wrote itself.
template <class Stored>
__global__ void packed_softmax_kernel(Stored* scores, Stored* gradient, Panel panel) {
  for (std::int64_t index = grid_warp(); index < panel.rows; index += grid_warps()) {
    Stored* p_row = scores + index * panel.end;
    const std::int64_t t = panel.position_of(index);
    const Softmax softmax(p_row, t + 1, panel.scale);
    for_own_packs(panel.end, [&](std::int64_t first) {
      const Floats values = load_pack(p_row + first, t + 1 - first);
      store_pack(p_row + first, panel.end - first,
                 [&](int i) { return first + i <= t ? softmax.of(values.at[i]) : 0.0F; });
    });
    if (gradient == nullptr) continue;
    Stored* row = gradient + index * panel.end;
    float expected = 0;
    for_own_packs(t + 1, [&](std::int64_t first) {
      const Floats p = load_pack(p_row + first, t + 1 - first);
      const Floats d = load_pack(row + first, t + 1 - first);
      for (int i = 0; i < kPack; ++i) expected = fmaf(p.at[i], d.at[i], expected);
    });
    expected = warp_sum(expected);
    for_own_packs(panel.end, [&](std::int64_t first) {
      const Floats p = load_pack(p_row + first, t + 1 - first);
      const Floats d = load_pack(row + first, t + 1 - first);
      store_pack(row + first, panel.end - first, [&](int i) {
        return first + i <= t ? p.at[i] * (d.at[i] - expected) * panel.scale : 0.0F;
      });
    });
  }
}

enum HeadSet : std::uint8_t { kQueries, kKeys, kValues, kOutputs };

// The saved memory holds the queries, keys and values by head. The scratch memory holds their
// gradients in fp32, the output or its gradient, and two panels.
struct HeadProducts {
  op::AttentionShape shape;
  DType type;
  Tensor saved, scratch;
  const Tools& tools;

  std::int64_t in_a_set() const {
    return shape.batch * shape.heads * shape.context * shape.head_width;
  }
  Operand heads(Tensor memory, DType its_type) const {
    return {
        {memory.address, in_a_set(), its_type}, shape.head_width, shape.context * shape.head_width};
  }
  Operand input(HeadSet set) const {
    return heads(Tensor{saved.address, saved.count, type}.slice(set * in_a_set(), 0), type);
  }
  Operand in_scratch(HeadSet set) const {
    return heads(scratch.slice(set * in_a_set(), 0), set == kOutputs ? type : DType::f32);
  }
  Operand scratch_panel(const Panel& panel, int which) const {
    const Tensor start = scratch.slice(4 * in_a_set() + which * Panel::most_elements(shape), 0);
    return {{start.address, panel.rows * panel.end, type}, panel.end, panel.queries() * panel.end};
  }

  void regroup(Tensor by_token, Operand first_set, bool to_heads) const {
    const Tensor source = to_heads ? by_token : first_set.tensor;
    const Tensor target = to_heads ? first_set.tensor : by_token;
    with_type_of(source, [&](auto from) {
      with_type_of(target, [&](auto to) {
        tools.queue.launch(regroup_kernel<decltype(from), decltype(to)>,
                           blocks_for_packs(by_token.count), pointer<decltype(from)>(source),
                           pointer<decltype(to)>(target), shape, by_token.count / in_a_set(),
                           to_heads);
      });
    });
  }

  void multiply(Operand a, Operand b, Operand out, GemmShape product) const {
    product.batch = shape.batch * shape.heads;
    tools.blas.multiply(a, b, out, product);
  }
  void pair_up(const Panel& panel, Operand of_queries, Operand of_keys, Operand out) const {
    multiply(of_queries.from_row(panel.first), of_keys.transposed(), out,
             {panel.queries(), panel.end, shape.head_width});
  }
  // Into scratch_panel(panel, 0).
  void compute_probabilities(const Panel& panel, Tensor gradient) const {
    const Operand scores = scratch_panel(panel, 0);
    pair_up(panel, input(kQueries), input(kKeys), scores);
    with_type_of(scores.tensor, [&](auto stored) {
      using Stored = decltype(stored);
      tools.queue.launch(packed_softmax_kernel<Stored>, blocks_for_warps(panel.rows),
                         pointer<Stored>(scores.tensor), pointer<Stored>(gradient), panel);
    });
  }
  void sum_over_keys(const Panel& panel, Operand weights, Operand values, Operand out) const {
    multiply(weights, values, out.from_row(panel.first),
             {panel.queries(), shape.head_width, panel.end});
  }
  // The last panel has all keys, so it comes first, and the other panels add to its sums.
  void sum_over_queries(const Panel& panel, Operand weights, Operand values, Operand out) const {
    multiply(weights.transposed(), values.from_row(panel.first), out,
             {panel.end, shape.head_width, panel.queries(), 1, panel.end < shape.context});
  }
};

}  // namespace

AttentionMemory attention_memory(const op::AttentionShape& shape) {
  const std::int64_t in_a_set = shape.batch * shape.heads * shape.context * shape.head_width;
  return {3 * in_a_set, 4 * in_a_set + 2 * Panel::most_elements(shape)};
}

void run(const op::Attention& args, const Tools& tools) {
  const HeadProducts all{args.shape, args.qkv.type, args.saved, args.scratch, tools};
  all.regroup(args.qkv, all.input(kQueries), true);
  for (std::int64_t number = 0; number < Panel::count(args.shape); ++number) {
    const Panel panel(args.shape, number);
    all.compute_probabilities(panel, {});
    all.sum_over_keys(panel, all.scratch_panel(panel, 0), all.input(kValues),
                      all.in_scratch(kOutputs));
  }
  all.regroup(args.out, all.in_scratch(kOutputs), false);
}

void run(const op::AttentionBackward& args, const Tools& tools) {
  const HeadProducts all{args.shape, args.qkv.type, args.saved, args.scratch, tools};
  const Operand d_out = all.in_scratch(kOutputs);
  all.regroup(args.d_out, d_out, true);
  for (std::int64_t number = Panel::count(args.shape); number-- > 0;) {
    const Panel panel(args.shape, number);
    const Operand d_scores = all.scratch_panel(panel, 1);
    all.pair_up(panel, d_out, all.input(kValues), d_scores);
    all.compute_probabilities(panel, d_scores.tensor);
    all.sum_over_keys(panel, d_scores, all.input(kKeys), all.in_scratch(kQueries));
    all.sum_over_queries(panel, d_scores, all.input(kQueries), all.in_scratch(kKeys));
    all.sum_over_queries(panel, all.scratch_panel(panel, 0), d_out, all.in_scratch(kValues));
  }
  all.regroup(args.d_qkv, all.in_scratch(kQueries), false);
}

}  // namespace ringfault::cuda::fast
