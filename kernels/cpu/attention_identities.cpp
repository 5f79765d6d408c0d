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
                                 std::int64_t key_head, Place at) {
  const std::int64_t group = args.shape.heads / args.kv_heads;
  AttentionSums all;
  for (int i = 0; i < AttentionSums::kIdentities; ++i) all.sums[i] = all.squares[i] = splat(0);
  for (std::int64_t member = 0; member < group; ++member) {
    const std::int64_t keys = member == 0 ? args.keys : 0;
    for (std::int64_t t = 0; t < std::max(args.shape.context, keys); ++t) {
      const auto load = [&](const std::array<op::Heads, 4>& tensors, int part) RINGFAULT_SIMD {
        const bool of_keys = part == 1 || part == 2;
        if (t >= (of_keys ? keys : args.shape.context)) return splat(0);
        const std::int64_t head = of_keys ? key_head : key_head * group + member;
        return at.load(pointer<Stored>(tensors[part].values) +
                       tensors[part].offset(sequence, head, t));
      };
      all.add_position(
          {load(args.x, 0), load(args.x, 1), load(args.x, 2), load(args.x, 3)},
          {load(args.d_x, 0), load(args.d_x, 1), load(args.d_x, 2), load(args.d_x, 3)});
    }
  }
  return all;
}

template <class Stored>
void identities_as(const op::AttentionIdentities& args) {
  const std::int64_t width = args.shape.head_width;
  std::uint64_t& worst = *pointer<std::uint64_t>(args.worst);
  for (std::int64_t head = 0; head < args.shape.batch * args.kv_heads; ++head) {
    for_vectors(width, [&](auto at) RINGFAULT_SIMD {
      const AttentionSums all =
          sums_at<Stored>(args, head / args.kv_heads, head % args.kv_heads, at);
      for (int i = 0; i < AttentionSums::kIdentities; ++i) {
        std::array<float, kLanes> sums, squares;
        hn::StoreU(all.sums[i], Reals(), sums.data());
        hn::StoreU(all.squares[i], Reals(), squares.data());
        for (int lane = 0; lane < kLanes && at.offset + lane < width; ++lane) {
          const float score = sum_score(sums[lane], 0, squares[lane], args.relative_limit);
          worst = std::max(worst, WorstScore::of(score, head * width + at.offset + lane).bits);
        }
      }
    });
  }
}

void identities(const op::AttentionIdentities& args) {
  with_type_of(args.x[0].values, [&]<class Stored>(Stored) { identities_as<Stored>(args); });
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
