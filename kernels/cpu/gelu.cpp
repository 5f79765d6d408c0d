#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/gelu.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

template <class Stored>
void gelu_forward_as(const op::Gelu& args) {
  const auto* input = pointer<Stored>(args.input);
  auto* out = pointer<Stored>(args.out);
  for_vectors(args.input.count,
              [&](auto at) RINGFAULT_SIMD { at.store(gelu(at.load(input)), out); });
}

template <class Stored>
void gelu_backward_as(const op::GeluBackward& args) {
  const auto* input = pointer<Stored>(args.input);
  auto* gradient = pointer<Stored>(args.gradient);
  for_vectors(args.input.count, [&](auto at) RINGFAULT_SIMD {
    at.store(at.load(gradient) * gelu_slope(at.load(input)), gradient);
  });
}

void gelu_forward(const op::Gelu& args) {
  with_type_of(args.input, [&]<class Stored>(Stored) { gelu_forward_as<Stored>(args); });
}

void gelu_backward(const op::GeluBackward& args) {
  with_type_of(args.input, [&]<class Stored>(Stored) { gelu_backward_as<Stored>(args); });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(gelu_forward);
void run(const op::Gelu& args) {
  HWY_DYNAMIC_DISPATCH(gelu_forward)(args);
}

HWY_EXPORT(gelu_backward);
void run(const op::GeluBackward& args) {
  HWY_DYNAMIC_DISPATCH(gelu_backward)(args);
}

}  // namespace ringfault::cpu
#endif
