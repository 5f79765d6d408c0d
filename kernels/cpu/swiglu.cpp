#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/swiglu.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

template <class Stored>
void swiglu_as(const op::SwiGlu& args) {
  for (std::int64_t start = 0; start < args.out.count; start += args.width) {
    const Stored* gates = pointer<Stored>(args.input) + 2 * start;
    Stored* out = pointer<Stored>(args.out) + start;
    for_vectors(args.width, [&](auto at) RINGFAULT_SIMD {
      at.store(silu(at.load(gates)) * at.load(gates + args.width), out);
    });
  }
}

template <class Stored>
void swiglu_backward_as(const op::SwiGluBackward& args) {
  for (std::int64_t start = 0; start < args.d_out.count; start += args.width) {
    const Stored* gates = pointer<Stored>(args.input) + 2 * start;
    const Stored* d_out = pointer<Stored>(args.d_out) + start;
    Stored* d_gates = pointer<Stored>(args.d_input) + 2 * start;
    for_vectors(args.width, [&](auto at) RINGFAULT_SIMD {
      const Real gate = at.load(gates), gradient = at.load(d_out);
      const Real d_gate = gradient * at.load(gates + args.width) * silu_slope(gate);
      at.store(gradient * silu(gate), d_gates + args.width);
      at.store(d_gate, d_gates);
    });
  }
}

void swiglu(const op::SwiGlu& args) {
  with_type_of(args.input, [&]<class Stored>(Stored) { swiglu_as<Stored>(args); });
}

void swiglu_backward(const op::SwiGluBackward& args) {
  with_type_of(args.input, [&]<class Stored>(Stored) { swiglu_backward_as<Stored>(args); });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(swiglu);
void run(const op::SwiGlu& args) {
  HWY_DYNAMIC_DISPATCH(swiglu)(args);
}

HWY_EXPORT(swiglu_backward);
void run(const op::SwiGluBackward& args) {
  HWY_DYNAMIC_DISPATCH(swiglu_backward)(args);
}

}  // namespace ringfault::cpu
#endif
