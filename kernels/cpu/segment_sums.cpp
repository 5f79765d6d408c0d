// The order of the arithmetic, for every back end: each sum is one fp32 chain down a segment's 128
// rows. If the matrix is stored transposed, it has the 32 partial sums of any sum along a row.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/segment_sums.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/checksum_rule.hpp"
#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

constexpr auto kWeights = [] {
  std::array<float, op::kSegmentRows> weights{};
  for (std::int64_t row = 0; row < op::kSegmentRows; ++row) weights[row] = segment_weight(row);
  return weights;
}();

// Takes `Count` rows on from where the sums stand. Reading along the rows suits the cache.
template <int Count, bool Squares, class Stored>
HWY_INLINE void add_rows(const Stored* rows, const float* weights, const SegmentOfRows& segment) {
  const std::int64_t stride = segment.stride;
  float *const sums = segment.sums, *const squares = segment.squares;
  for_vectors(segment.columns, [&](auto at) RINGFAULT_SIMD {
    Real sum = at.load(sums), square = Squares ? at.load(squares) : sum;
    for (int row = 0; row < Count; ++row) {
      const Real value = at.load(rows + row * stride);
      sum = mul_add(splat(weights[row]), value, sum);
      if constexpr (Squares) square = mul_add(value, value, square);
    }
    at.store(sum, sums);
    if constexpr (Squares) at.store(square, squares);
  });
}

template <bool Squares, class Stored>
void add_segment(const Stored* first, const SegmentOfRows& segment) {
  constexpr int kAtOnce = 8;
  std::fill_n(segment.sums, segment.columns, 0.0F);
  if constexpr (Squares) std::fill_n(segment.squares, segment.columns, 0.0F);
  std::int64_t row = 0;
  for (; row + kAtOnce <= segment.rows; row += kAtOnce)
    add_rows<kAtOnce, Squares>(first + row * segment.stride, &kWeights[row], segment);
  for (; row < segment.rows; ++row)
    add_rows<1, Squares>(first + row * segment.stride, &kWeights[row], segment);
}

void accumulator_sums(const float* first, const SegmentOfRows& segment) {
  add_segment<true>(first, segment);
}

template <class Stored>
void sum_transposed(const op::SegmentSums& args) {
  for (std::int64_t column = 0; column < args.columns; ++column) {
    for (std::int64_t row = 0; row < args.rows; row += op::kSegmentRows) {
      const Stored* first = pointer<Stored>(args.matrix) + column * args.rows + row;
      for (std::size_t i = 0; i < op::kSegmentRows * sizeof(Stored); i += 64)
        __builtin_prefetch(reinterpret_cast<const char*>(first) + kPrefetchBytes + i);
      const auto term = [&](auto at)
                            RINGFAULT_SIMD { return at.load(first) * at.load(kWeights.data()); };
      pointer<float>(args.sums)[row / op::kSegmentRows * args.columns + column] =
          canonical(reduce_row<Sum>(std::min(op::kSegmentRows, args.rows - row), term));
    }
  }
}

template <class Stored>
void segment_sums_as(const op::SegmentSums& args) {
  if (args.transposed) return sum_transposed<Stored>(args);
  for (std::int64_t row = 0; row < args.rows; row += op::kSegmentRows) {
    const Stored* first = pointer<Stored>(args.matrix) + row * args.columns;
    const std::int64_t start = row / op::kSegmentRows * args.columns;
    SegmentOfRows segment{std::min(op::kSegmentRows, args.rows - row), args.columns, args.columns,
                          pointer<float>(args.sums) + start};
    if (args.squares.empty()) {
      add_segment<false>(first, segment);
    } else {
      segment.squares = pointer<float>(args.squares) + start;
      add_segment<true>(first, segment);
    }
  }
}

void segment_sums(const op::SegmentSums& args) {
  with_type_of(args.matrix, [&]<class Stored>(Stored) { segment_sums_as<Stored>(args); });
}

// Plain loops, which the compiler vectorizes. Scores are not negative, so their bits rise with
// them.
void compare_sums(const op::CompareSums& args) {
  constexpr std::int64_t kAtOnce = 256;
  const SumComparison comparison(args);
  const std::int64_t places = args.product.checksums.sums.count;
  std::uint64_t worst = *pointer<std::uint64_t>(args.worst);
  std::array<float, kAtOnce> biases{}, scores{};
  for (std::int64_t first = 0; first < places; first += kAtOnce) {
    const std::int64_t count = std::min(kAtOnce, places - first);
    for (std::int64_t i = 0; !args.product.bias.empty() && i < count; ++i)
      biases[i] = comparison.bias_at(first + i);
    for (std::int64_t i = 0; i < count; ++i) scores[i] = comparison.score_at(first + i, biases[i]);
    std::uint32_t highest = 0;
    for (std::int64_t i = 0; i < count; ++i) highest = std::max(highest, bits_of(scores[i]));
    if (highest < worst >> 32U) continue;
    for (std::int64_t i = 0; i < count; ++i)
      worst = std::max(worst, WorstScore::of(scores[i], first + i).bits);
  }
  *pointer<std::uint64_t>(args.worst) = worst;
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(segment_sums);
void run(const op::SegmentSums& args) {
  HWY_DYNAMIC_DISPATCH(segment_sums)(args);
}

HWY_EXPORT(compare_sums);
void run(const op::CompareSums& args) {
  HWY_DYNAMIC_DISPATCH(compare_sums)(args);
}

HWY_EXPORT(accumulator_sums);
void sum_accumulators(const float* first, const SegmentOfRows& segment) {
  HWY_DYNAMIC_DISPATCH(accumulator_sums)(first, segment);
}

}  // namespace ringfault::cpu
#endif
