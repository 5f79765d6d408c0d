#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/expected_sums.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/tiles.inl.hpp"

// The product of A's segment sums and B. It has few rows, so reading B takes most of its time, and
// B is read once in the order in which it is stored. Each sum is one FMA chain, as in op::MatMul.
HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

// Some segments and columns, whose sums stay in the second-level cache.
struct Block {
  static constexpr std::int64_t kSegments = 24, kColumns = 3072;

  Rows<const float> a_sums;
  Rows<float> expected;
  std::int64_t segments, columns;
};

// Keeps `Depth` rows of B at these places in registers, and adds them to every segment's sums.
template <int Depth, bool Round, class Stored, class Place, std::size_t Vectors>
HWY_INLINE void add_terms(const Block& block, Rows<const Stored> b, std::int64_t k,
                          const std::array<Place, Vectors>& places) {
  Real terms[Depth][Vectors];
  for (int row = 0; row < Depth; ++row) {
    const Stored* values = b.data + (k + row) * b.stride;
    __builtin_prefetch(values + Depth * b.stride + places[0].offset);
    for (std::size_t v = 0; v < Vectors; ++v) {
      terms[row][v] = Round ? as_stored<Bf16>(places[v].load(values)) : places[v].load(values);
    }
  }
  for (std::int64_t segment = 0; segment < block.segments; ++segment) {
    float* expected = block.expected.data + segment * block.expected.stride;
    Real sums[Vectors];
    for (std::size_t v = 0; v < Vectors; ++v) sums[v] = places[v].load(expected);
    for (int row = 0; row < Depth; ++row) {
      const Real factor = splat(block.a_sums.data[segment * block.a_sums.stride + k + row]);
      for (std::size_t v = 0; v < Vectors; ++v) sums[v] = mul_add(factor, terms[row][v], sums[v]);
    }
    for (std::size_t v = 0; v < Vectors; ++v) places[v].store(sums[v], expected);
  }
}

// The Block is a copy, so that the compiler sees that stores to the sums cannot change it.
template <int Depth, bool Round, class Stored>
HWY_NOINLINE void add_rows_of_b(const Block block, Rows<const Stored> b, std::int64_t k) {
  std::int64_t column = 0;
  for (; column + 2L * kLanes <= block.columns; column += 2L * kLanes)
    add_terms<Depth, Round>(block, b, k, std::array{Whole{column}, Whole{column + kLanes}});
  for (; column < block.columns; column += kLanes) {
    const Part part{column, std::min<std::int64_t>(kLanes, block.columns - column)};
    for (int row = 0; row < Depth; ++row) add_terms<1, Round>(block, b, k + row, std::array{part});
  }
}

template <bool Round, class Stored>
void multiply_by_rows(const op::MatMul& args) {
  constexpr int kAtOnce = HWY_NATIVE_FMA ? 6 : 1;
  const std::int64_t segments = op::segments_in(args.rows);
  auto* expected = pointer<float>(args.checksums.expected);
  std::fill_n(expected, segments * args.columns, 0.0F);
  for (std::int64_t left = 0; left < args.columns; left += Block::kColumns) {
    const Rows<const Stored> b{pointer<Stored>(args.b) + left, args.columns};
    for (std::int64_t top = 0; top < segments; top += Block::kSegments) {
      const Block block{{pointer<float>(args.checksums.a_sums) + top * args.depth, args.depth},
                        {expected + top * args.columns + left, args.columns},
                        std::min(Block::kSegments, segments - top),
                        std::min(Block::kColumns, args.columns - left)};
      std::int64_t k = 0;
      for (; k + kAtOnce <= args.depth; k += kAtOnce) add_rows_of_b<kAtOnce, Round>(block, b, k);
      for (; k < args.depth; ++k) add_rows_of_b<1, Round>(block, b, k);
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
  if (round && !args.b_transposed) return multiply_by_rows<true, float>(args);
  with_type_of(args.b, [&]<class Stored>(Stored) {
    if (args.b_transposed && args.depth > 0)
      return multiply_by_columns<Stored>(args, round, scratch);
    multiply_by_rows<false, Stored>(args);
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
