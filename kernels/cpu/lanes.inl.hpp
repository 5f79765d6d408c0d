// Vectors of floats for the current Highway target: arithmetic, loads, stores and row reductions.
#if defined(RINGFAULT_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RINGFAULT_LANES_INL
#undef RINGFAULT_LANES_INL
#else
#define RINGFAULT_LANES_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "ringfault/kernels/cpu/kernels.hpp"

// Follows the parameters of a lambda that takes or returns vectors.
#undef RINGFAULT_SIMD
#define RINGFAULT_SIMD HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Reals = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Reals>;
using Real = hn::Vec<Reals>;
inline constexpr int kLanes = hn::MaxLanes(Reals());
static_assert(kWidestVector % kLanes == 0);

// How far a pass over memory prefetches. The processor's own prefetch stops at the end of a page.
inline constexpr std::int64_t kPrefetchBytes = 4096;

HWY_INLINE Real splat(float value) {
  return hn::Set(Reals(), value);
}

HWY_INLINE Real mul_add(Real a, Real b, Real c) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(a, b, c);
#else
  // Highway would round twice here.
  std::array<std::array<float, kLanes>, 3> lanes;
  hn::StoreU(a, Reals(), lanes[0].data());
  hn::StoreU(b, Reals(), lanes[1].data());
  hn::StoreU(c, Reals(), lanes[2].data());
  for (int i = 0; i < kLanes; ++i) lanes[0][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
  return hn::LoadU(Reals(), lanes[0].data());
#endif
}

HWY_INLINE Real select(hn::Mask<Reals> condition, Real yes, Real no) {
  return hn::IfThenElse(condition, yes, no);
}

HWY_INLINE Real low_bits_as_exponent(Real value) {
  return hn::BitCast(Reals(), hn::ShiftLeft<23>(hn::BitCast(Words(), value)));
}

#define RINGFAULT_LANE HWY_INLINE
#include "ringfault/kernels/lane_math.inl.hpp"
#undef RINGFAULT_LANE

// The vector form of narrow<Stored>, widened again.
template <class Stored>
HWY_INLINE Real as_stored(Real value) {
  value = select(hn::Eq(value, value), value, splat(float_of(kCanonicalNan)));
  if constexpr (std::is_same_v<Stored, float>) return value;
  const auto bits = hn::BitCast(Words(), value);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
  const auto rounded = hn::Add(hn::Add(bits, hn::Set(Words(), 0x7FFF)), odd);
  return hn::BitCast(Reals(), hn::And(rounded, hn::Set(Words(), 0xFFFF0000)));
}

// A full vector at an offset into any array.
struct Whole {
  std::int64_t offset;

  HWY_INLINE Real load(const float* array) const { return hn::LoadU(Reals(), array + offset); }

  HWY_INLINE Real load(const Bf16* array) const {
    const auto halves = hn::LoadU(hn::Rebind<std::uint16_t, Reals>(),
                                  reinterpret_cast<const std::uint16_t*>(array + offset));
    return hn::BitCast(Reals(), hn::ShiftLeft<16>(hn::PromoteTo(Words(), halves)));
  }

  HWY_INLINE void store(Real value, float* array) const {
    hn::StoreU(as_stored<float>(value), Reals(), array + offset);
  }

  HWY_INLINE void store(Real value, Bf16* array) const {
    const hn::Rebind<std::uint16_t, Reals> halves;
    const auto upper = hn::ShiftRight<16>(hn::BitCast(Words(), as_stored<Bf16>(value)));
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(hn::RebindToSigned<Reals>(), upper)), halves,
               reinterpret_cast<std::uint16_t*>(array + offset));
  }

  HWY_INLINE static Real or_else(Real value, float /*beyond*/) { return value; }
};

// The elements at the end of an array that do not fill a vector. The other lanes load as 0.
struct Part {
  std::int64_t offset;
  std::int64_t count;

  template <class Stored>
  HWY_INLINE Real load(const Stored* array) const {
    std::array<Stored, kLanes> lanes{};
    std::memcpy(lanes.data(), array + offset, count * sizeof(Stored));
    return Whole{0}.load(lanes.data());
  }

  template <class Stored>
  HWY_INLINE void store(Real value, Stored* array) const {
    std::array<Stored, kLanes> lanes;
    Whole{0}.store(value, lanes.data());
    std::memcpy(array + offset, lanes.data(), count * sizeof(Stored));
  }

  HWY_INLINE Real or_else(Real value, float beyond) const {
    return select(hn::FirstN(Reals(), count), value, splat(beyond));
  }
};

// Calls visit(Whole or Part) over `count` elements.
template <class Visit>
HWY_INLINE void for_vectors(std::int64_t count, const Visit& visit) {
  std::int64_t offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) visit(Whole{offset});
  if (kLanes > 1 && offset < count) visit(Part{offset, count - offset});
}

struct Sum {
  static constexpr float kNeutral = 0;
  template <class Vector>
  HWY_INLINE static Vector join(Vector a, Vector b) {
    return hn::Add(a, b);
  }
};

// Passes over NaN, which Highway's Max leaves to the processor.
struct Largest {
  static constexpr float kNeutral = -std::numeric_limits<float>::infinity();
  template <class Vector>
  HWY_INLINE static Vector join(Vector a, Vector b) {
    return hn::IfThenElse(hn::Gt(b, a), b, a);
  }
};

template <class Join, class Tag>
HWY_INLINE float join_lanes(Tag tag, hn::Vec<Tag> value) {
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    return hn::GetLane(value);
  } else {
#if HWY_TARGET != HWY_SCALAR
    const hn::Half<Tag> half;
    return join_lanes<Join>(half,
                            Join::join(hn::LowerHalf(half, value), hn::UpperHalf(half, value)));
#endif
  }
  (void)tag;
}

// Element i goes to partial i mod 32. Then the upper half of the partials is joined to the lower,
// until one is left, as in a warp's butterfly. term(Whole or Part) gives the elements.
template <class Join, class Term>
HWY_INLINE float reduce_row(std::int64_t count, const Term& term) {
  constexpr int kVectors = op::kRowPartials / kLanes;
  std::array<Real, kVectors> partials;
  for (Real& partial : partials) partial = splat(Join::kNeutral);
  std::int64_t offset = 0;
  for (; offset + op::kRowPartials <= count; offset += op::kRowPartials) {
    for (int i = 0; i < kVectors; ++i) {
      partials[i] = Join::join(partials[i], term(Whole{offset + std::int64_t{i} * kLanes}));
    }
  }
  for (int i = 0; i < kVectors; ++i, offset += kLanes) {
    if (offset + kLanes <= count) {
      partials[i] = Join::join(partials[i], term(Whole{offset}));
    } else if (kLanes > 1 && offset < count) {
      const Part part{offset, count - offset};
      partials[i] = Join::join(partials[i], part.or_else(term(part), Join::kNeutral));
    }
  }
  for (int half = kVectors / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) partials[i] = Join::join(partials[i], partials[i + half]);
  }
  return join_lanes<Join>(Reals(), partials[0]);
}

// Calls kernel(Stored{}) with the element type of an activation.
template <class Kernel>
HWY_INLINE void with_type_of(Tensor activation, const Kernel& kernel) {
  if (activation.type == DType::bf16) {
    kernel(Bf16{});
  } else {
    kernel(float{});
  }
}

}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
