// Sums in double of vectors of floats, for the current Highway target.
#if defined(RINGFAULT_DOUBLES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RINGFAULT_DOUBLES_INL
#undef RINGFAULT_DOUBLES_INL
#else
#define RINGFAULT_DOUBLES_INL
#endif

#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {

// Adds the upper half of the partial sums to the lower, until one is left.
template <std::size_t Count>
double fold(std::array<double, Count>& partials) {
  for (std::size_t half = Count / 2; half > 0; half /= 2) {
    for (std::size_t i = 0; i < half; ++i) partials[i] += partials[i + half];
  }
  return partials[0];
}

#if HWY_TARGET != HWY_SCALAR
using Doubles = hn::ScalableTag<double>;
using Double = hn::Vec<Doubles>;
inline constexpr int kDoubleLanes = kLanes / 2;

HWY_INLINE Double load_doubles(const float* values) {
  return hn::PromoteTo(Doubles(), hn::LoadU(hn::Half<Reals>(), values));
}

HWY_INLINE Double load_doubles(const Bf16* values) {
  const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, Doubles>(),
                                reinterpret_cast<const std::uint16_t*>(values));
  const auto bits = hn::ShiftLeft<16>(hn::PromoteTo(hn::Half<Words>(), halves));
  return hn::PromoteTo(Doubles(), hn::BitCast(hn::Half<Reals>(), bits));
}

#endif

}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
