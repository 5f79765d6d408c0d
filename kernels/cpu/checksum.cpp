#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/checksum.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/checksum_terms.hpp"
#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

// Plain loops over separate arrays, which the compiler vectorizes for each target.
template <class Terms>
struct ChecksumLanes {
  template <class Stored>
  HWY_INLINE void add(const Stored* elements, std::uint32_t count, std::uint32_t signs) {
    for (std::uint32_t i = 0; i < count; ++i)
      Terms::add(widen(elements[i]), signs * kShifts[i], sums[i], sizes[i]);
  }

  // Not every target has a shift by another amount in each lane, but all can multiply.
  static constexpr auto kShifts = [] {
    std::array<std::uint32_t, op::kRowPartials> powers{};
    for (std::size_t i = 0; i < powers.size(); ++i) powers[i] = 1U << i;
    return powers;
  }();
  double sums[op::kRowPartials] = {}, sizes[op::kRowPartials] = {};
};

template <class Stored, class Terms>
void checksum_as(const op::Checksum& args) {
  auto* out = pointer<float>(args.out);
  for (std::int64_t row = 0; row < args.rows; ++row) {
    const std::int64_t start = std::min(row * args.columns, args.matrix.count);
    const std::int64_t count = std::min(args.columns, args.matrix.count - start);
    const Stored* elements = pointer<Stored>(args.matrix) + start;
    ChecksumLanes<Terms> lanes;
    std::int64_t first = 0;
    for (; first + op::kRowPartials <= count; first += op::kRowPartials) {
      // The processor's own prefetch stops at the end of a page.
      for (const int line : {0, 64})
        __builtin_prefetch(reinterpret_cast<const char*>(elements + first) + 4096 + line);
      lanes.add(elements + first, op::kRowPartials, signs_from(args.first + start + first));
    }
    lanes.add(elements + first, count - first, signs_from(args.first + start + first));
    for (int half = op::kRowPartials / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) {
        lanes.sums[i] += lanes.sums[i + half];
        lanes.sizes[i] += lanes.sizes[i + half];
      }
    }
    out[row] = canonical(static_cast<float>(lanes.sums[0]));
    out[args.rows + row] = canonical(static_cast<float>(Terms::norm_of(lanes.sizes[0])));
  }
}

void checksum(const op::Checksum& args) {
  with_type_of(args.matrix, [&]<class Stored>(Stored) {
    if (args.random_signs) return checksum_as<Stored, ChecksumTerms<true>>(args);
    checksum_as<Stored, ChecksumTerms<false>>(args);
  });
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

}  // namespace ringfault::cpu
#endif
