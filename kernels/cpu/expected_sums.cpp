#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/expected_sums.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/tiles.inl.hpp"

// The product of A's segment sums and B. It has few rows, so reading B takes most of its time, and
// B is read once in the order in which it is stored. Each sum is one FMA chain, as in op::MatMul.
HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

// Some segments and columns, whose sums stay in the second-level cache. The sums lie in the order
// in which they are used: [strip of two vectors, segment, column in the strip].
struct Block {
  static constexpr std::int64_t kSegments = 24, kColumns = 3072, kStrip = 2L * kLanes;
  static_assert(kSegments * kColumns <= MatMulScratch::kRows * MatMulScratch::kColumns);

  float* strip_at(std::int64_t column) const { return sums + column * segments; }

  Rows<const float> a_sums;
  float* sums;
  std::int64_t segments, columns;
};

// Keeps one strip of `Depth` rows of B in registers, and adds it to every segment's sums.
// `factors` is [segment, Depth], and load(row, v) gives a vector of the strip.
template <int Depth, class Load>
HWY_INLINE void add_strip(const float* factors, std::int64_t segments, float* sums,
                          const Load& load) {
  Real terms[Depth][2];
  for (int row = 0; row < Depth; ++row) {
    for (int v = 0; v < 2; ++v) terms[row][v] = load(row, v);
  }
  for (std::int64_t segment = 0; segment < segments; ++segment, sums += Block::kStrip) {
    Real low = Whole{0}.load(sums), high = Whole{kLanes}.load(sums);
    for (int row = 0; row < Depth; ++row) {
      const Real factor = splat(factors[segment * Depth + row]);
      low = mul_add(factor, terms[row][0], low);
      high = mul_add(factor, terms[row][1], high);
    }
    hn::StoreU(low, Reals(), sums);
    hn::StoreU(high, Reals(), sums + kLanes);
  }
}

// The Block is a copy, so that the compiler sees that stores to the sums cannot change it.
template <int Depth, bool Round, class Stored>
HWY_NOINLINE void add_rows_of_b(const Block block, Rows<const Stored> b, std::int64_t k) {
  std::array<float, Block::kSegments * Depth> factors;
  for (std::int64_t i = 0; i < block.segments * Depth; ++i)
    factors[i] = block.a_sums.data[i / Depth * block.a_sums.stride + k + i % Depth];
  const auto load = [&](int row, auto at) RINGFAULT_SIMD {
    const Real value = at.load(b.data + (k + row) * b.stride);
    return Round ? as_stored<Bf16>(value) : value;
  };
  std::int64_t column = 0;
  for (; column + Block::kStrip <= block.columns; column += Block::kStrip) {
    for (int row = 0; row < Depth; ++row)
      __builtin_prefetch(b.data + (k + Depth + row) * b.stride + column, 0, 2);
    add_strip<Depth>(factors.data(), block.segments, block.strip_at(column),
                     [&](int row, std::int64_t v)
                         RINGFAULT_SIMD { return load(row, Whole{column + v * kLanes}); });
  }
  if (column == block.columns) return;
  add_strip<Depth>(
      factors.data(), block.segments, block.strip_at(column),
      [&](int row, std::int64_t v) RINGFAULT_SIMD {
        const std::int64_t first = std::min(column + v * kLanes, block.columns);
        return load(row, Part{first, std::min<std::int64_t>(kLanes, block.columns - first)});
      });
}

template <bool Round, class Stored>
void multiply_block(const Block& block, Rows<const Stored> b, std::int64_t depth, Rows<float> out) {
  constexpr int kAtOnce = HWY_NATIVE_FMA ? 6 : 1;
  std::fill(block.sums, block.strip_at(round_up(block.columns, Block::kStrip)), 0.0F);
  std::int64_t k = 0;
  for (; k + kAtOnce <= depth; k += kAtOnce) add_rows_of_b<kAtOnce, Round>(block, b, k);
  for (; k < depth; ++k) add_rows_of_b<1, Round>(block, b, k);
  for (std::int64_t segment = 0; segment < block.segments; ++segment) {
    for_vectors(block.columns, [&](auto at) RINGFAULT_SIMD {
      const std::int64_t in_strip = at.offset % Block::kStrip;
      const float* sums = block.strip_at(at.offset - in_strip) + segment * Block::kStrip;
      at.store(Whole{in_strip}.load(sums), out.data + segment * out.stride);
    });
  }
}

// B is stored as [depth, columns].
template <bool Round, class Stored>
void multiply_by_rows(const op::MatMul& args, MatMulScratch& scratch) {
  const std::int64_t segments = op::segments_in(args.rows);
  for (std::int64_t left = 0; left < args.columns; left += Block::kColumns) {
    for (std::int64_t top = 0; top < segments; top += Block::kSegments) {
      const Block block{{pointer<float>(args.checksums.a_sums) + top * args.depth, args.depth},
                        scratch.sums.data(),
                        std::min(Block::kSegments, segments - top),
                        std::min(Block::kColumns, args.columns - left)};
      multiply_block<Round, Stored>(
          block, {pointer<Stored>(args.b) + left, args.columns}, args.depth,
          {pointer<float>(args.checksums.expected) + top * args.columns + left, args.columns});
    }
  }
}

// B is stored as [columns, depth]. A strip of columns is turned over, one small panel at a time.
template <class Stored>
void multiply_by_columns(const op::MatMul& args, bool round, MatMulScratch& scratch) {
  for (std::int64_t left = 0; left < args.columns; left += kTileColumns) {
    const std::int64_t columns = std::min(kTileColumns, args.columns - left);
    const Rows<float> panel{scratch.b_panel.data(), round_up(columns, kLanes)};
    for (std::int64_t k = 0; k < args.depth; k += MatMulScratch::kDepth) {
      const std::int64_t depth = std::min(MatMulScratch::kDepth, args.depth - k);
      pack_transposed<Stored>({pointer<Stored>(args.b) + left * args.depth + k, args.depth}, panel,
                              depth, columns);
      if (round) round_to_bf16(panel, depth);
      multiply({.a = pointer<float>(args.checksums.a_sums) + k,
                .a_row_step = args.depth,
                .a_depth_step = 1,
                .b = panel.data,
                .b_stride = panel.stride,
                .c = pointer<float>(args.checksums.expected) + left,
                .c_stride = args.columns,
                .rows = op::segments_in(args.rows),
                .columns = columns,
                .depth = depth,
                .resume = k > 0});
    }
  }
}

void expected_sums(const op::MatMul& args, MatMulScratch& scratch) {
  const bool round = args.a.type == DType::bf16 && args.b.type == DType::f32;
  if (round && !args.b_transposed) return multiply_by_rows<true, float>(args, scratch);
  with_type_of(args.b, [&]<class Stored>(Stored) {
    if (args.b_transposed && args.depth > 0)
      return multiply_by_columns<Stored>(args, round, scratch);
    multiply_by_rows<false, Stored>(args, scratch);
  });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(expected_sums);
void run(const op::ExpectedSums& args, MatMulScratch& scratch) {
  HWY_DYNAMIC_DISPATCH(expected_sums)(args.product, scratch);
}

}  // namespace ringfault::cpu
#endif
