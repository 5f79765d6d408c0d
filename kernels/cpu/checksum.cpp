// The order of the arithmetic, for every back end: a row is added up in double, in the 32 partial
// sums of any sum along a row, and the result is rounded to fp32. A sketch has rows of up to 4,096
// elements, with signs from a hash of the position, and is rounded again for each segment. In
// PyTorch, a row also ends where its tensor ends. The ranks' sketches are added in double.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/checksum.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/checksum_terms.hpp"
#include "ringfault/kernels/cpu/doubles.inl.hpp"
#include "ringfault/kernels/sketch_rows.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

using Partials = std::array<double, op::kRowPartials>;

#if HWY_TARGET != HWY_SCALAR
// The signs that each pattern of bits gives to the elements of a vector. The highest bit is the
// first element's.
alignas(64) constexpr auto kSigns = [] {
  std::array<std::array<double, kDoubleLanes>, 1U << kDoubleLanes> signs{};
  for (std::size_t bits = 0; bits < signs.size(); ++bits) {
    for (int i = 0; i < kDoubleLanes; ++i)
      signs[bits][i] = (bits >> (kDoubleLanes - 1 - i) & 1U) != 0 ? -1 : 1;
  }
  return signs;
}();

// The vector form of ChecksumTerms::add, for the whole groups of 32 in `count` elements. All
// products here are exact, so the sums are the same with and without an FMA.
template <bool RandomSigns, class Stored>
HWY_INLINE void add_groups(const Stored* row, std::int64_t count, std::int64_t position,
                           Partials& sums, Partials& sizes) {
  constexpr std::int64_t kVectors = op::kRowPartials / kDoubleLanes;
  Double sum[kVectors], size[kVectors];
  for (int v = 0; v < kVectors; ++v) sum[v] = size[v] = hn::Zero(Doubles());
  for (std::int64_t group = 0; group + op::kRowPartials <= count; group += op::kRowPartials) {
    for (std::size_t line = 0; line < op::kRowPartials * sizeof(Stored); line += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(row + group) + kPrefetchBytes + line);
    const std::uint32_t signs = signs_from(position + group);
    for (std::int64_t v = 0; v < kVectors; ++v) {
      const Double values = load_doubles(row + group + v * kDoubleLanes);
      if constexpr (RandomSigns) {
        const auto& factors = kSigns[(signs >> (kVectors - 1 - v) * kDoubleLanes) % kSigns.size()];
        sum[v] = hn::MulAdd(values, hn::Load(Doubles(), factors.data()), sum[v]);
        size[v] = hn::MulAdd(values, values, size[v]);
      } else {
        sum[v] = hn::Add(sum[v], values);
        size[v] = hn::Add(size[v], hn::Abs(values));
      }
    }
  }
  for (std::int64_t v = 0; v < kVectors; ++v) {
    hn::StoreU(sum[v], Doubles(), &sums[v * kDoubleLanes]);
    hn::StoreU(size[v], Doubles(), &sizes[v * kDoubleLanes]);
  }
}
#endif

// `position` is that of the row's first element.
template <bool RandomSigns, class Stored>
RowChecksum checksum_of_row(const Stored* row, std::int64_t count, std::int64_t position) {
  alignas(64) Partials sums{}, sizes{};
  std::int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  add_groups<RandomSigns>(row, count, position, sums, sizes);
  done = count / op::kRowPartials * op::kRowPartials;
#endif
  for (; done < count; done += op::kRowPartials) {
    const std::uint32_t signs = signs_from(position + done);
    for (std::int64_t i = 0; i < std::min<std::int64_t>(op::kRowPartials, count - done); ++i)
      ChecksumTerms<RandomSigns>::add(widen(row[done + i]), signs << i, sums[i], sizes[i]);
  }
  return ChecksumTerms<RandomSigns>::of_row(fold(sums), fold(sizes));
}

template <bool RandomSigns, class Stored>
void checksum_as(const op::Checksum& args) {
  auto* out = pointer<float>(args.out);
  for (std::int64_t row = 0; row < args.rows; ++row) {
    const std::int64_t start = std::min(row * args.columns, args.matrix.count);
    const RowChecksum result = checksum_of_row<RandomSigns>(
        pointer<Stored>(args.matrix) + start, std::min(args.columns, args.matrix.count - start),
        args.first + start);
    out[row] = result.sum;
    out[args.rows + row] = result.norm;
  }
}

void checksum(const op::Checksum& args) {
  with_type_of(args.matrix, [&]<class Stored>(Stored) {
    if (args.random_signs) return checksum_as<true, Stored>(args);
    checksum_as<false, Stored>(args);
  });
}

template <bool RandomSigns, class Stored>
void sketch_as(const op::SketchList& args, const op::Listed& input) {
  const SketchRows cut(input.position, input.values.count, args.width, args.rows_per_segment);
  auto* out = pointer<op::SketchList::Sums>(args.out) + input.slot + cut.first_segment();
  for (std::int64_t piece = 0; cut.rows_of(piece).first < cut.rows(); ++piece) {
    const SketchRows::Range rows = cut.rows_of(piece);
    Partials sums{}, sizes{};
    for (std::int64_t row = rows.first; row < rows.end; ++row) {
      const auto [first, end] = cut.elements_of(row);
      const std::int64_t partial = (row - rows.first) % op::kRowPartials;
      ChecksumTerms<RandomSigns>::add_row(
          checksum_of_row<RandomSigns>(pointer<Stored>(input.values) + first, end - first,
                                       input.position + first),
          sums[partial], sizes[partial]);
    }
    store_canonical(fold(sums), &out[piece].sum);
    store_canonical(fold(sizes), &out[piece].size);
  }
}

void sketch(const op::SketchList& args) {
  for (const op::Listed& input : args.inputs) {
    with_type_of(input.values, [&]<class Stored>(Stored) {
      if (args.random_signs) return sketch_as<true, Stored>(args, input);
      sketch_as<false, Stored>(args, input);
    });
  }
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(checksum);
void run(const op::Checksum& args) {
  HWY_DYNAMIC_DISPATCH(checksum)(args);
}

HWY_EXPORT(sketch);
void run(const op::SketchList& args) {
  HWY_DYNAMIC_DISPATCH(sketch)(args);
}

}  // namespace ringfault::cpu
#endif
