#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/update.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/kernels/cpu/lanes.inl.hpp"
#include "ringfault/kernels/summary.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

// A plain loop, so that the rule can be written on floats; the compiler vectorizes it per target.
template <class Rule>
void update_with(const Rule& rule, const op::Update& args) {
  constexpr std::size_t kStates = Rule::kStates.size();
  const typename Rule::Factors factors = rule.factors(args.clock);
  const ClipFactors clip =
      clip_factors(pointer<Summary>(args.summary)->sum_of_squares, args.clip_norm);
  const auto* gradient = pointer<float>(args.gradient);
  auto* weights = pointer<float>(args.weights);
  std::array<float*, kMostOptimizerStates> states{};
  for (std::size_t s = 0; s != kStates; ++s) states[s] = pointer<float>(args.states[s]);
  const std::int64_t count = args.weights.count;
  for (std::int64_t i = 0; i < count; ++i) {
    std::array<float, kMostOptimizerStates> state{};
    for (std::size_t s = 0; s != kStates; ++s) state[s] = states[s][i];
    float weight = weights[i];
    factors.apply(gradient[i] * clip.coarse * clip.fine, weight, state.data());
    weights[i] = canonical(weight);
    for (std::size_t s = 0; s != kStates; ++s) states[s][i] = canonical(state[s]);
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
