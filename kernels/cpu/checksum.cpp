#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/checksum.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

// Plain loops over separate arrays, which the compiler vectorizes for each target.
struct ChecksumLanes {
  template <class Stored>
  HWY_INLINE void add(const Stored* elements, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) {
      const double element = widen(elements[i]);
      values[i] += element;
      magnitudes[i] += std::fabs(element);
    }
  }

  double values[op::kRowPartials] = {}, magnitudes[op::kRowPartials] = {};
};

template <class Stored>
void checksum_as(const op::Checksum& args) {
  auto* out = pointer<float>(args.out);
  for (std::int64_t row = 0; row < args.rows; ++row) {
    const std::int64_t start = std::min(row * args.columns, args.matrix.count);
    const std::int64_t count = std::min(args.columns, args.matrix.count - start);
    const Stored* elements = pointer<Stored>(args.matrix) + start;
    ChecksumLanes lanes;
    std::int64_t first = 0;
    for (; first + op::kRowPartials <= count; first += op::kRowPartials) {
      // The processor's own prefetch stops at the end of a page.
      for (const int line : {0, 64})
        __builtin_prefetch(reinterpret_cast<const char*>(elements + first) + 4096 + line);
      lanes.add(elements + first, op::kRowPartials);
    }
    lanes.add(elements + first, count - first);
    for (int half = op::kRowPartials / 2; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) {
        lanes.values[i] += lanes.values[i + half];
        lanes.magnitudes[i] += lanes.magnitudes[i + half];
      }
    }
    out[row] = canonical(static_cast<float>(lanes.values[0]));
    out[args.rows + row] = canonical(static_cast<float>(lanes.magnitudes[0]));
  }
}

void checksum(const op::Checksum& args) {
  with_type_of(args.matrix, [&]<class Stored>(Stored) { checksum_as<Stored>(args); });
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
