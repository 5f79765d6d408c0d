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

// The lower and the upper half of a vector.
HWY_INLINE std::array<Double, 2> as_doubles(Real value) {
  const hn::Half<Reals> half;
  return {hn::PromoteTo(Doubles(), hn::LowerHalf(half, value)),
          hn::PromoteTo(Doubles(), hn::UpperHalf(half, value))};
}

HWY_INLINE void add_to(double* sums, Double terms) {
  hn::StoreU(hn::Add(hn::LoadU(Doubles(), sums), terms), Doubles(), sums);
}

// A float's square is exact in double, so the result is the same with and without an FMA.
HWY_INLINE void add_squares_to(double* sums, Double floats) {
  hn::StoreU(hn::MulAdd(floats, floats, hn::LoadU(Doubles(), sums)), Doubles(), sums);
}
#endif

}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
