#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/column_sum.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

template <class Stored>
void column_sum_as(const op::ColumnSum& args) {
  // A few rows at a time read memory almost in order, and still keep each sum in a register.
  constexpr std::int64_t kRowsAtOnce = 8;
  const std::int64_t width = args.out.count;
  const std::int64_t rows = args.input.count / width;
  const auto* input = pointer<Stored>(args.input);
  auto* out = pointer<float>(args.out);
  std::fill_n(out, width, 0.0F);
  for (std::int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const std::int64_t end = std::min(first + kRowsAtOnce, rows);
    for_vectors(width, [&](auto at) RINGFAULT_SIMD {
      Real sum = at.load(out);
      for (std::int64_t row = first; row < end; ++row) sum = sum + at.load(input + row * width);
      at.store(sum, out);
    });
  }
}

void column_sum(const op::ColumnSum& args) {
  with_type_of(args.input, [&]<class Stored>(Stored) { column_sum_as<Stored>(args); });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(column_sum);
void run(const op::ColumnSum& args) {
  HWY_DYNAMIC_DISPATCH(column_sum)(args);
}

}  // namespace ringfault::cpu
#endif
