#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/update.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/lanes.inl.hpp"
#include "ringfault/kernels/element_update.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

// A plain loop, so that the rule can be written on floats; the compiler vectorizes it per target.
template <class Rule>
void update_with(const Rule& rule, const op::Update& args) {
  const ElementUpdate<Rule> update(rule, args, pointer<float>);
  const ClipFactors clip =
      clip_factors(pointer<Summary>(args.summary)->sum_of_squares, args.clip_norm);
  const auto update_range = [&](std::int64_t first, std::int64_t end) RINGFAULT_SIMD {
    for (std::int64_t i = first; i < end; ++i) update.apply(i, clip);
  };
  // A dense tensor is one long row.
  const bool dense = args.rows.empty();
  const std::int64_t width = dense ? args.weights.count : args.row_width;
  for (std::int64_t i = 0; i < (dense ? 1 : args.rows.count); ++i) {
    const std::int64_t row = dense ? 0 : pointer<std::uint32_t>(args.rows)[i];
    update_range(row * width, (row + 1) * width);
  }
}

void update(const op::Update& args) {
  std::visit([&](const auto& rule) { update_with(rule, args); }, args.rule);
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(update);
void run(const op::Update& args) {
  HWY_DYNAMIC_DISPATCH(update)(args);
}

}  // namespace ringfault::cpu
#endif
