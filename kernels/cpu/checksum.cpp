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
// Element i of a group of 32 has its sign in the bit kSignBits[i] of signs_from().
constexpr auto kSignBits = [] {
  std::array<std::uint32_t, op::kRowPartials> bits{};
  for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = 0x80000000U >> i;
  return bits;
}();

// The vector form of ChecksumTerms::add, for a group of 32 elements.
template <bool RandomSigns, class Stored>
HWY_INLINE void add_group(const Stored* group, std::uint32_t signs, Partials& sums,
                          Partials& sizes) {
  for (std::size_t line = 0; line < op::kRowPartials * sizeof(Stored); line += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(group) + kPrefetchBytes + line);
  for (int i = 0; i < op::kRowPartials; i += kLanes) {
    Real values = Whole{i}.load(group);
    if constexpr (RandomSigns) {
      const auto negated = hn::TestBit(hn::Set(Words(), signs), hn::LoadU(Words(), &kSignBits[i]));
      values = hn::Xor(values, hn::IfThenElseZero(hn::RebindMask(Reals(), negated), splat(-0.0F)));
    }
    const std::array<Double, 2> halves = as_doubles(values);
    for (int half = 0; half < 2; ++half) {
      const int first = i + half * kDoubleLanes;
      add_to(&sums[first], halves[half]);
      if constexpr (RandomSigns) {
        add_squares_to(&sizes[first], halves[half]);
      } else {
        add_to(&sizes[first], hn::Abs(halves[half]));
      }
    }
  }
}
#endif

// `position` is that of the row's first element.
template <bool RandomSigns, class Stored>
RowChecksum checksum_of_row(const Stored* row, std::int64_t count, std::int64_t position) {
  alignas(64) Partials sums{}, sizes{};
  std::int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  for (; done + op::kRowPartials <= count; done += op::kRowPartials)
    add_group<RandomSigns>(row + done, signs_from(position + done), sums, sizes);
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
