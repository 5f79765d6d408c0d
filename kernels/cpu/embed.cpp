#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/embed.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

template <class Stored>
void embed_as(const op::Embed& args) {
  const auto* tokens = pointer<std::uint32_t>(args.tokens);
  for (std::int64_t row = 0; row < args.tokens.count; ++row) {
    const float* token = pointer<float>(args.token_table) + tokens[row] * args.width;
    Stored* out = pointer<Stored>(args.out) + row * args.width;
    if (args.position_table.empty()) {
      for_vectors(args.width, [&](auto at) RINGFAULT_SIMD { at.store(at.load(token), out); });
      continue;
    }
    const float* position = pointer<float>(args.position_table) + row % args.context * args.width;
    for_vectors(args.width,
                [&](auto at) RINGFAULT_SIMD { at.store(at.load(token) + at.load(position), out); });
  }
}

template <class Stored>
void embed_backward_as(const op::EmbedBackward& args) {
  const auto* tokens = pointer<std::uint32_t>(args.tokens);
  std::fill_n(pointer<float>(args.d_position_table), args.d_position_table.count, 0.0F);
  for (std::int64_t row = 0; row < args.tokens.count; ++row) {
    float* d_token = pointer<float>(args.d_token_table) + tokens[row] * args.width;
    const Stored* d_out = pointer<Stored>(args.d_out) + row * args.width;
    const auto add_to = [&](float* sums) RINGFAULT_SIMD {
      for_vectors(args.width,
                  [&](auto at) RINGFAULT_SIMD { at.store(at.load(sums) + at.load(d_out), sums); });
    };
    add_to(d_token);
    if (!args.d_position_table.empty())
      add_to(pointer<float>(args.d_position_table) + row % args.context * args.width);
  }
}

void embed(const op::Embed& args) {
  with_type_of(args.out, [&]<class Stored>(Stored) { embed_as<Stored>(args); });
}

void embed_backward(const op::EmbedBackward& args) {
  with_type_of(args.d_out, [&]<class Stored>(Stored) { embed_backward_as<Stored>(args); });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(embed);
void run(const op::Embed& args) {
  HWY_DYNAMIC_DISPATCH(embed)(args);
}

HWY_EXPORT(embed_backward);
void run(const op::EmbedBackward& args) {
  HWY_DYNAMIC_DISPATCH(embed_backward)(args);
}

}  // namespace ringfault::cpu
#endif
