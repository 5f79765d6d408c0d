#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/attention_identities.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/checksum_rule.hpp"
#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

template <class Stored, class Place>
HWY_INLINE AttentionSums sums_at(const op::AttentionIdentities& args, std::int64_t sequence,
                                 Place at) {
  const std::int64_t width = args.shape.heads * args.shape.head_width;
  AttentionSums all;
  for (int i = 0; i < AttentionSums::kIdentities; ++i) all.sums[i] = all.squares[i] = splat(0);
  for (std::int64_t t = 0; t < args.shape.context; ++t) {
    const std::int64_t start = (sequence * args.shape.context + t) * width;
    Real x[4], d_x[4];
    for (int part = 0; part < 3; ++part) {
      x[part] = at.load(pointer<Stored>(args.qkv) + 3 * start + part * width);
      d_x[part] = at.load(pointer<Stored>(args.d_qkv) + 3 * start + part * width);
    }
    x[3] = at.load(pointer<Stored>(args.out) + start);
    d_x[3] = at.load(pointer<Stored>(args.d_out) + start);
    all.add_position(x, d_x);
  }
  return all;
}

template <class Stored>
void identities_as(const op::AttentionIdentities& args) {
  const std::int64_t width = args.shape.heads * args.shape.head_width;
  std::uint64_t& worst = *pointer<std::uint64_t>(args.worst);
  for (std::int64_t sequence = 0; sequence < args.shape.batch; ++sequence) {
    for_vectors(width, [&](auto at) RINGFAULT_SIMD {
      const AttentionSums all = sums_at<Stored>(args, sequence, at);
      for (int i = 0; i < AttentionSums::kIdentities; ++i) {
        std::array<float, kLanes> sums, squares;
        hn::StoreU(all.sums[i], Reals(), sums.data());
        hn::StoreU(all.squares[i], Reals(), squares.data());
        for (int lane = 0; lane < kLanes && at.offset + lane < width; ++lane) {
          const float score = sum_score(sums[lane], 0, squares[lane], args.relative_limit);
          worst = std::max(worst, WorstScore::of(score, sequence * width + at.offset + lane).bits);
        }
      }
    });
  }
}

void identities(const op::AttentionIdentities& args) {
  with_type_of(args.qkv, [&]<class Stored>(Stored) { identities_as<Stored>(args); });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(identities);
void run(const op::AttentionIdentities& args) {
  HWY_DYNAMIC_DISPATCH(identities)(args);
}

}  // namespace ringfault::cpu
#endif
