#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/accumulate.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

void accumulate(const op::Accumulate& args) {
  auto* into = pointer<float>(args.into);
  const auto* addend = pointer<float>(args.addend);
  const Real scale = splat(args.scale);
  for_vectors(args.into.count, [&](auto at) RINGFAULT_SIMD {
    at.store((at.load(into) + at.load(addend)) * scale, into);
  });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(accumulate);
void run(const op::Accumulate& args) {
  HWY_DYNAMIC_DISPATCH(accumulate)(args);
}

}  // namespace ringfault::cpu
#endif
