#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

template <class Stored>
void layer_norm_as(const op::LayerNorm& args) {
  const std::int64_t width = args.gain.count;
  const float share = 1.0F / static_cast<float>(width);
  const auto* gain = pointer<float>(args.gain);
  const auto* bias = pointer<float>(args.bias);
  auto* moments = pointer<float>(args.moments);
  const bool is_rms = args.bias.empty();
  for (std::int64_t row = 0; row * width < args.input.count; ++row) {
    const Stored* x = pointer<Stored>(args.input) + row * width;
    if (!args.addend.empty()) {
      const Stored* addend = pointer<Stored>(args.addend) + row * width;
      Stored* sum = pointer<Stored>(args.sum) + row * width;
      for_vectors(width,
                  [&](auto at) RINGFAULT_SIMD { at.store(at.load(x) + at.load(addend), sum); });
      x = sum;
    }
    const float mean =
        is_rms ? 0
               : share * reduce_row<Sum>(width, [&](auto at) RINGFAULT_SIMD { return at.load(x); });
    const float variance = share * reduce_row<Sum>(width, [&](auto at) RINGFAULT_SIMD {
                             const Real centred = at.load(x) - splat(mean);
                             return centred * centred;
                           });
    const float inverse_deviation = 1.0F / std::sqrt(variance + args.epsilon);
    moments[2 * row] = canonical(mean);
    moments[2 * row + 1] = canonical(inverse_deviation);
    Stored* out = pointer<Stored>(args.out) + row * width;
    for_vectors(width, [&](auto at) RINGFAULT_SIMD {
      const Real normal = (at.load(x) - splat(mean)) * splat(inverse_deviation);
      at.store(mul_add(normal, at.load(gain), is_rms ? splat(0) : at.load(bias)), out);
    });
  }
}

template <class Stored>
void layer_norm_backward_as(const op::LayerNormBackward& args) {
  const std::int64_t width = args.gain.count;
  const float share = 1.0F / static_cast<float>(width);
  const auto* gain = pointer<float>(args.gain);
  auto* d_gain = pointer<float>(args.d_gain);
  auto* d_bias = pointer<float>(args.d_bias);
  std::fill_n(d_gain, width, 0.0F);
  std::fill_n(d_bias, args.d_bias.count, 0.0F);
  const bool is_rms = args.d_bias.empty();
  for (std::int64_t row = 0; row * width < args.input.count; ++row) {
    const Stored* x = pointer<Stored>(args.input) + row * width;
    const Stored* d_out = pointer<Stored>(args.d_out) + row * width;
    Stored* d_input = pointer<Stored>(args.d_input) + row * width;
    const Real mean = splat(pointer<float>(args.moments)[2 * row]);
    const Real inverse_deviation = splat(pointer<float>(args.moments)[2 * row + 1]);
    const auto normal = [&](auto at)
                            RINGFAULT_SIMD { return (at.load(x) - mean) * inverse_deviation; };
    const auto d_normal = [&](auto at) RINGFAULT_SIMD { return at.load(d_out) * at.load(gain); };
    const float shift = is_rms ? 0 : share * reduce_row<Sum>(width, d_normal);
    const float tilt = share * reduce_row<Sum>(width, [&](auto at) RINGFAULT_SIMD {
                         return d_normal(at) * normal(at);
                       });
    for_vectors(width, [&](auto at) RINGFAULT_SIMD {
      const Real n = normal(at);
      const Real gradient = at.load(d_out);
      const Real projected = mul_add(n, splat(-tilt), d_normal(at) - splat(shift));
      at.store(mul_add(projected, inverse_deviation, at.load(d_input)), d_input);
      at.store(mul_add(gradient, n, at.load(d_gain)), d_gain);
      if (!is_rms) at.store(at.load(d_bias) + gradient, d_bias);
    });
  }
}

void layer_norm(const op::LayerNorm& args) {
  with_type_of(args.input, [&]<class Stored>(Stored) { layer_norm_as<Stored>(args); });
}

void layer_norm_backward(const op::LayerNormBackward& args) {
  with_type_of(args.input, [&]<class Stored>(Stored) { layer_norm_backward_as<Stored>(args); });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(layer_norm);
void run(const op::LayerNorm& args) {
  HWY_DYNAMIC_DISPATCH(layer_norm)(args);
}

HWY_EXPORT(layer_norm_backward);
void run(const op::LayerNormBackward& args) {
  HWY_DYNAMIC_DISPATCH(layer_norm_backward)(args);
}

}  // namespace ringfault::cpu
#endif
