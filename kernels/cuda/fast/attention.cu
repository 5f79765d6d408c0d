#include <limits>
#include <numbers>

#include "ringfault/kernels/cuda/fast/head_tiles.cuh"
#include "ringfault/kernels/cuda/fast/kernels.cuh"

// Fused attention, in which the probabilities never leave the registers. The backward pass computes
// them twice more: for the queries' gradients, and for those of the keys and values. So each
// gradient is summed by one warp, and no atomic is needed.
namespace ringfault::cuda::fast {
namespace {

// A warp has no registers for wider heads, so those take the exact path's kernels.
constexpr std::int64_t kWidestHead = 128;

enum HeadSet : std::uint8_t { kQueries, kKeys, kValues, kOutputs, kHeadSets };

// What the backward pass knows of a query: log2 of its softmax's denominator, and the mean gradient
// of its probabilities.
struct alignas(8) QuerySums {
  float logarithm, mean;
};

// The saved memory holds the padded copies of all HeadSets, and each query's logarithm. The scratch
// memory holds the padded gradient of the output, and the QuerySums.
struct Heads {
  Heads(const op::AttentionShape& its_shape, Tensor saved = {}, Tensor scratch = {})
      : shape(its_shape),
        count(shape.batch * shape.heads),
        rows(divide_up(shape.context, kRowsOfBlock) * kRowsOfBlock),
        width(shape.head_width <= kWidestHead / 2 ? kWidestHead / 2 : kWidestHead),
        scale(1.0F / std::sqrt(static_cast<float>(shape.head_width))),
        copies(aligned(saved)),
        d_outs(aligned(scratch)) {
    invariant(std::max(rows, blocks()) <= std::numeric_limits<int>::max(),
              "attention's sizes have 31 bits");
  }

  static Bf16* aligned(Tensor memory) {
    const auto address = static_cast<std::uintptr_t>(memory.address);
    return pointer<Bf16>({Address{(address + 15) / 16 * 16}});
  }

  // In floats, with room to align the start.
  AttentionMemory memory() const {
    return {count * rows * (kHeadSets * width / 2 + 1) + 4, count * rows * (width / 2 + 2) + 4};
  }
  std::int64_t blocks() const { return count * rows / kRowsOfBlock; }

  // A block takes some rows of one head. The blocks with the most work start first.
  __device__ std::int64_t head() const { return blockIdx.x % static_cast<unsigned>(count); }
  __device__ int first_row_of_block(bool of_queries) const {
    const int top = static_cast<int>(blockIdx.x / static_cast<unsigned>(count)) * kRowsOfBlock;
    return of_queries ? static_cast<int>(rows) - kRowsOfBlock - top : top;
  }

  __device__ Bf16* copy(int set, int row = 0) const {
    return copies + ((set * count + head()) * rows + row) * width;
  }
  __device__ Bf16* d_out(int row = 0) const { return d_outs + (head() * rows + row) * width; }
  __device__ float* logarithms() const {
    return reinterpret_cast<float*>(copies + kHeadSets * count * rows * width) + head() * rows;
  }
  __device__ QuerySums* query_sums() const {
    return reinterpret_cast<QuerySums*>(d_outs + count * rows * width) + head() * rows;
  }

  // In a tensor whose rows hold `parts` sets of heads.
  __device__ std::int64_t offset(std::int64_t head, int row, int part, int parts) const {
    const unsigned heads = shape.heads, own = head;
    return (((own / heads * shape.context + row) * parts + part) * heads + own % heads) *
           shape.head_width;
  }
  // The number of elements that exist from this place on.
  __device__ int left(int row, int column) const {
    return row < shape.context ? static_cast<int>(shape.head_width) - column : 0;
  }

  // The probabilities are powers of 2.
  __device__ float exponent_scale() const { return scale * std::numbers::log2e_v<float>; }

  op::AttentionShape shape;
  std::int64_t count, rows, width;
  float scale;
  Bf16 *copies, *d_outs;
};

__device__ int first_row_of_warp() {
  return static_cast<int>(threadIdx.x) / kWarp * kFragment;
}

template <class Tiles, class Stored>
__device__ void store_sums(const Heads& heads, const typename Tiles::RowSums& sums, float factor,
                           Stored* tensor, int top, int part, int parts) {
  Stored* first = tensor + heads.offset(heads.head(), top, part, parts);
  const std::int64_t step = parts * heads.shape.heads * heads.shape.head_width;
  Tiles::for_pairs([&](int fragment, int pair, int row, int column) {
    Packed<Stored, 2>::store(first + row * step + column, heads.left(top + row, column),
                             [&](int i) { return sums[fragment].pairs[pair][i] * factor; });
  });
}

template <int Width, class Stored>
__global__ void copy_heads_kernel(const __grid_constant__ Heads heads, const Stored* qkv) {
  constexpr int kPacks = Width / kPack;
  const int top = heads.first_row_of_block(false), column = threadIdx.x % kPacks * kPack;
  for (int set = kQueries; set <= kValues; ++set) {
#pragma unroll 4
    for (int row = top + threadIdx.x / kPacks; row < top + kRowsOfBlock; row += kThreads / kPacks) {
      const Floats values = load_pack(qkv + heads.offset(heads.head(), row, set, 3) + column,
                                      heads.left(row, column));
      store_pack(heads.copy(set, row) + column, kPack, [&](int i) { return values.at[i]; });
    }
  }
}

template <int Width, class Stored>
__global__ void __launch_bounds__(kThreads, kWidestHead / Width)
    attention_kernel(const __grid_constant__ Heads heads, Stored* out) {
  using Tiles = HeadTiles<Width, 32>;
  const int block = heads.first_row_of_block(true), top = block + first_row_of_warp();
  const float scale = heads.exponent_scale();
  typename Tiles::Rows queries;
  Tiles::load(queries, heads.copy(kQueries, top));
  typename Tiles::RowSums sums = {};
  // The sums so far are of 2^(scaled score - largest).
  float largest[2] = {-HUGE_VALF, -HUGE_VALF}, total[2] = {};
  const auto add_keys = [&](int first, const auto& keys, const auto& values) {
    if (first > top || top >= heads.shape.context) return;
    typename Tiles::Scores scores = {};
    Tiles::add_dot_products(scores, queries, keys);
    if (first + Tiles::kRows > top) {
      for_scores(scores, [&](float& score, int /*own*/, int row, int column) {
        score = first + column <= top + row ? score : -HUGE_VALF;
      });
    }
    float most[2] = {-HUGE_VALF, -HUGE_VALF}, shrink[2];
    for_scores(scores, [&](float score, int own, auto...) { most[own] = fmaxf(most[own], score); });
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      const float in_tile = across_row(most[own], [](float a, float b) { return fmaxf(a, b); });
      const float now = fmaxf(largest[own], in_tile * scale);
      shrink[own] = exp2f(largest[own] - now);
      largest[own] = now;
      total[own] *= shrink[own];
    }
    for_scores(sums, [&](float& sum, int own, auto...) { sum *= shrink[own]; });
    for_scores(scores, [&](float& score, int own, auto...) {
      score = exp2f(fmaf(score, scale, -largest[own]));
      total[own] += score;
    });
    Tiles::add_weighted_rows(sums, scores, values);
  };
  Tiles::for_tiles(heads.copy(kKeys), heads.copy(kValues), 0,
                   lesser(block + kRowsOfBlock, heads.shape.context), add_keys);
  float share[2];
#pragma unroll
  for (int own = 0; own < 2; ++own) {
    const int row = top + row_of_pair(own);
    const float all = across_row(total[own], [](float a, float b) { return a + b; });
    // This makes the probabilities of a padding row 0.
    share[own] = row < heads.shape.context ? 1 / all : 0;
    if (lane() % 4 == 0)
      heads.logarithms()[row] = row < heads.shape.context ? largest[own] + log2f(all) : HUGE_VALF;
  }
  for_scores(sums, [&](float& sum, int own, auto...) { sum *= share[own]; });
  store_sums<Tiles>(heads, sums, 1, out, top, 0, 1);
#pragma unroll
  for (int i = 0; i < Tiles::kAcross; ++i) queries[i] = sums[i].rounded();
  Tiles::store(queries, heads.copy(kOutputs, top));
}

// It also fills the scratch memory for the kernel of the keys.
template <int Width, class Stored>
__global__ void __launch_bounds__(kThreads, 1)
    query_gradient_kernel(const __grid_constant__ Heads heads, const Stored* d_out, Stored* d_qkv) {
  using Tiles = HeadTiles<Width, Width == kWidestHead ? 32 : 64>;
  const int block = heads.first_row_of_block(true), top = block + first_row_of_warp();
  const float scale = heads.exponent_scale();
  typename Tiles::Rows queries, outs, d_outs;
  Tiles::load(queries, heads.copy(kQueries, top));
  Tiles::load(outs, heads.copy(kOutputs, top));
  QuerySums known[2] = {};
  d_out += heads.offset(heads.head(), top, 0, 1);
  Tiles::for_pairs([&](int fragment, int pair, int row, int column) {
    const auto loaded = Packed<Stored, 2>::load_some(
        d_out + row * heads.shape.heads * heads.shape.head_width + column,
        heads.left(top + row, column));
    const std::uint32_t both = d_outs[fragment].pairs[pair] =
        rounded_pair(loaded.at(0), loaded.at(1));
    for (int i = 0; i < 2; ++i)
      known[pair % 2].mean += half_of(both, i) * half_of(outs[fragment].pairs[pair], i);
  });
  Tiles::store(d_outs, heads.d_out(top));
#pragma unroll
  for (int own = 0; own < 2; ++own) {
    const int row = top + row_of_pair(own);
    known[own] = {heads.logarithms()[row],
                  across_row(known[own].mean, [](float a, float b) { return a + b; })};
    if (lane() % 4 == 0) heads.query_sums()[row] = known[own];
  }
  typename Tiles::RowSums sums = {};
  const auto add_keys = [&](int first, const auto& keys, const auto& values) {
    if (first > top || top >= heads.shape.context) return;
    typename Tiles::Scores scores = {}, slopes;
    for_scores(slopes, [&](float& slope, int own, auto...) { slope = -known[own].mean; });
    Tiles::add_dot_products(scores, queries, keys);
    Tiles::add_dot_products(slopes, d_outs, values);
    for_scores(scores, [&](float& score, int own, int row, int column) {
      score = first + column <= top + row ? exp2f(fmaf(score, scale, -known[own].logarithm)) : 0;
    });
    multiply_scores(slopes, scores);
    Tiles::add_weighted_rows(sums, slopes, keys);
  };
  Tiles::for_tiles(heads.copy(kKeys), heads.copy(kValues), 0,
                   lesser(block + kRowsOfBlock, heads.shape.context), add_keys);
  store_sums<Tiles>(heads, sums, heads.scale, d_qkv, top, kQueries, 3);
}

// Here the rows of the scores are keys, and the columns are queries.
template <int Width, class Stored>
__global__ void __launch_bounds__(kThreads, 1)
    key_gradient_kernel(const __grid_constant__ Heads heads, Stored* d_qkv) {
  using Tiles = HeadTiles<Width, Width == kWidestHead ? 16 : 64>;
  const int block = heads.first_row_of_block(false), top = block + first_row_of_warp();
  const float scale = heads.exponent_scale();
  typename Tiles::Rows keys, values;
  Tiles::load(keys, heads.copy(kKeys, top));
  Tiles::load(values, heads.copy(kValues, top));
  typename Tiles::RowSums d_keys = {}, d_values = {};
  const auto add_queries = [&](int first, const auto& queries, const auto& d_outs) {
    if (first + Tiles::kRows <= top || top >= heads.shape.context) return;
    const QuerySums* known = heads.query_sums() + first;
    typename Tiles::Scores scores = {}, slopes;
    Tiles::add_dot_products(scores, keys, queries);
    for_scores(scores, [&](float& score, int /*own*/, int row, int column) {
      const float probability = exp2f(fmaf(score, scale, -known[column].logarithm));
      score = top + row <= first + column ? probability : 0;
    });
    for_scores(slopes, [&](float& slope, int /*own*/, int /*row*/, int column) {
      slope = -known[column].mean;
    });
    Tiles::add_dot_products(slopes, values, d_outs);
    Tiles::add_weighted_rows(d_values, scores, d_outs);
    multiply_scores(slopes, scores);
    Tiles::add_weighted_rows(d_keys, slopes, queries);
  };
  Tiles::for_tiles(heads.copy(kQueries), heads.d_out(), block, heads.shape.context, add_queries);
  store_sums<Tiles>(heads, d_keys, heads.scale, d_qkv, top, kKeys, 3);
  store_sums<Tiles>(heads, d_values, 1, d_qkv, top, kValues, 3);
}

// Calls action(width, Stored{}, launch), where launch(kernel, arguments after the Heads).
template <class Arguments, class Action>
void with_heads(const Arguments& args, const Tools& tools, const Action& action) {
  if (args.shape.head_width > kWidestHead) return cuda::run(args, tools.queue);
  const Heads heads(args.shape, args.saved, args.scratch);
  const auto launch = [&](auto kernel, auto... arguments) {
    Queue{tools.queue.stream, heads.blocks()}.launch(kernel, heads.blocks(), heads, arguments...);
  };
  with_type_of(args.qkv, [&](auto stored) {
    if (heads.width == kWidestHead)
      return action(std::integral_constant<int, kWidestHead>(), stored, launch);
    action(std::integral_constant<int, kWidestHead / 2>(), stored, launch);
  });
}

}  // namespace

AttentionMemory attention_memory(const op::AttentionShape& shape) {
  return shape.head_width > kWidestHead ? cuda::attention_memory(shape) : Heads(shape).memory();
}

void run(const op::Attention& args, const Tools& tools) {
  with_heads(args, tools, [&](auto width, auto stored, const auto& launch) {
    using Stored = decltype(stored);
    launch(copy_heads_kernel<width(), Stored>, pointer<Stored>(args.qkv));
    launch(attention_kernel<width(), Stored>, pointer<Stored>(args.out));
  });
}

void run(const op::AttentionBackward& args, const Tools& tools) {
  with_heads(args, tools, [&](auto width, auto stored, const auto& launch) {
    using Stored = decltype(stored);
    launch(query_gradient_kernel<width(), Stored>, pointer<Stored>(args.d_out),
           pointer<Stored>(args.d_qkv));
    launch(key_gradient_kernel<width(), Stored>, pointer<Stored>(args.d_qkv));
  });
}

}  // namespace ringfault::cuda::fast
