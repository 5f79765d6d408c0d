#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/cross_entropy.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/lanes.inl.hpp"
#include "ringfault/kernels/scalar_math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

// Returns the row's loss, and leaves `weight` times its gradient in the logits.
template <class Stored>
float row_loss(Stored* logits, std::int64_t vocabulary, std::uint32_t target, float weight) {
  const float largest =
      reduce_row<Largest>(vocabulary, [&](auto at) RINGFAULT_SIMD { return at.load(logits); });
  const float target_logit = widen(logits[target]) - largest;
  const auto power = [&](auto at)
                         RINGFAULT_SIMD { return exponential(at.load(logits) - splat(largest)); };
  // An fp32 row can keep the powers; a bf16 row would round them, so they are computed again.
  constexpr bool kKeepsPowers = std::is_same_v<Stored, float>;
  const float total = reduce_row<Sum>(vocabulary, [&](auto at) RINGFAULT_SIMD {
    const Real value = power(at);
    if constexpr (kKeepsPowers) at.store(value, logits);
    return value;
  });
  const float scale = weight / total;
  for_vectors(vocabulary, [&](auto at) RINGFAULT_SIMD {
    at.store((kKeepsPowers ? at.load(logits) : power(at)) * splat(scale), logits);
  });
  logits[target] = narrow<Stored>(std::fma(scalar::exponential(target_logit), scale, -weight));
  return canonical(scalar::logarithm(total) - target_logit);
}

void cross_entropy(const op::CrossEntropy& args) {
  const std::int64_t rows = args.targets.count;
  const std::int64_t vocabulary = args.logits.count / rows;
  const float weight = 1.0F / static_cast<float>(rows);
  const auto* targets = pointer<std::uint32_t>(args.targets);
  auto* losses = pointer<float>(args.row_losses);
  with_type_of(args.logits, [&]<class Stored>(Stored) {
    for (std::int64_t row = 0; row < rows; ++row) {
      Stored* logits = pointer<Stored>(args.logits) + row * vocabulary;
      losses[row] = row_loss(logits, vocabulary, targets[row], weight);
    }
  });
  const float total =
      reduce_row<Sum>(rows, [&](auto at) RINGFAULT_SIMD { return at.load(losses); });
  *pointer<float>(args.loss) = canonical(weight * total);
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(cross_entropy);
void run(const op::CrossEntropy& args) {
  HWY_DYNAMIC_DISPATCH(cross_entropy)(args);
}

}  // namespace ringfault::cpu
#endif
