// The order of the sum of squares, for every back end: it is taken in double, with 64 partial sums
// (128 for bf16) in each block of 8,192 elements, and then 1,024 partial sums over the blocks. Each
// set is folded by adding its upper half to its lower half, until one sum is left.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/summarize.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/summary.hpp"
#include "ringfault/kernels/cpu/doubles.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

using Longs = hn::ScalableTag<std::uint64_t>;
using Long = hn::Vec<Longs>;
constexpr std::int64_t kWordBytes = 8, kGroupBytes = op::Summarize::kBytesOfPartials;

#if HWY_TARGET != HWY_SCALAR
HWY_INLINE Long mix_round(Long x, std::uint32_t multiplier) {
  const Long mixed = hn::Xor(x, hn::MulEven(hn::BitCast(Words(), x), hn::Set(Words(), multiplier)));
  return hn::BitCast(Longs(), hn::Shuffle2301(hn::BitCast(Words(), mixed)));
}

// Adds the terms of whole groups of 256 bytes to `sum`, and returns how many words that covered.
// It also calls visit(group, offset in bytes) for each vector, so that other work on the same
// bytes runs while the next ones come from memory.
template <class Visit>
HWY_INLINE std::int64_t add_vector_terms(const std::uint8_t* bytes, std::int64_t words,
                                         std::int64_t first_index, std::uint64_t& sum,
                                         const Visit& visit) {
  constexpr std::int64_t kWords = hn::MaxLanes(Longs());
  // Independent chains hide the multiplier's latency.
  constexpr std::int64_t kChains = 4;
  constexpr std::int64_t kVectorBytes = kWords * kWordBytes;
  std::array<std::uint64_t, kWords> lanes;
  for (int i = 0; i < kWords; ++i) lanes[i] = fingerprint::position_key(first_index + i);
  Long keys = hn::LoadU(Longs(), lanes.data());
  Long sums = hn::Zero(Longs());
  std::int64_t done = 0;
  for (; done + kGroupBytes / kWordBytes <= words; done += kGroupBytes / kWordBytes) {
    const std::uint8_t* group = bytes + done * kWordBytes;
    for (std::int64_t line = 0; line < kGroupBytes; line += 64) {
      __builtin_prefetch(group + kPrefetchBytes + line);
    }
    for (std::int64_t first = 0; first < kGroupBytes; first += kChains * kVectorBytes) {
      std::array<Long, kChains> x;
      for (std::int64_t i = 0; i < kChains; ++i) {
        const std::int64_t offset = first + i * kVectorBytes;
        const auto loaded = hn::LoadU(hn::ScalableTag<std::uint8_t>(), group + offset);
        visit(group, offset);
        x[i] = hn::Xor(hn::BitCast(Longs(), loaded), keys);
        keys = hn::Add(keys, hn::Set(Longs(), kWords * fingerprint::kPositionStep));
      }
      for (Long& chain : x) chain = mix_round(chain, fingerprint::kMultiplier1);
      for (Long& chain : x) chain = mix_round(chain, fingerprint::kMultiplier2);
      for (Long& chain : x) chain = mix_round(chain, fingerprint::kMultiplier3);
      for (Long& chain : x) sums = hn::Add(sums, mix_round(chain, fingerprint::kMultiplier4));
    }
  }
  // GCC's SumOfLanes adds signed numbers, whose overflow is undefined.
  hn::StoreU(sums, Longs(), lanes.data());
  for (const std::uint64_t lane : lanes) sum += lane;
  return done;
}
#endif

// The terms of a tensor's words from `done` on. The tensor starts at word `first_index`.
std::uint64_t remaining_terms(Tensor tensor, std::int64_t done, std::int64_t first_index) {
  const std::span bytes(pointer<const std::byte>(tensor), tensor.bytes());
  return fingerprint::of_words(bytes.subspan(done * kWordBytes), first_index + done);
}

void fingerprint_tensor(const op::Fingerprint& args) {
  std::uint64_t sum = fingerprint::length_term(args.input.bytes());
  std::int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  done = add_vector_terms(pointer<std::uint8_t>(args.input), args.input.bytes() / kWordBytes, 0,
                          sum, [](const std::uint8_t*, std::int64_t) RINGFAULT_SIMD {});
#endif
  sum += remaining_terms(args.input, done, 0);
  std::memcpy(pointer<void>(args.out), &sum, sizeof sum);
}

// What one pass over a block finds, apart from its fingerprint.
template <class Stored>
struct BlockTally {
  alignas(64) std::array<double, kGroupBytes / sizeof(Stored)> squares{};
  // The bits of the largest magnitude, which may be those of an infinity or a NaN.
  std::uint32_t largest = 0;
};

#if HWY_TARGET != HWY_SCALAR
// Takes the block's whole groups of 256 bytes, and returns how many words that covered.
template <class Stored>
HWY_INLINE std::int64_t add_groups(Tensor block, std::int64_t first_word, std::uint64_t& terms,
                                   BlockTally<Stored>& tally) {
  using Bits = std::conditional_t<std::is_same_v<Stored, float>, std::int32_t, std::int16_t>;
  constexpr std::int64_t kElements = kLanes * sizeof(float) / sizeof(Stored);
  const hn::ScalableTag<Bits> bits;
  auto largest = hn::Zero(bits);
  const std::int64_t done = add_vector_terms(
      pointer<std::uint8_t>(block), block.bytes() / kWordBytes, first_word, terms,
      [&](const std::uint8_t* group, std::int64_t offset) RINGFAULT_SIMD {
        const auto loaded = hn::LoadU(hn::ScalableTag<std::uint8_t>(), group + offset);
        const auto magnitudes = hn::Set(bits, std::numeric_limits<Bits>::max());
        largest = hn::Max(largest, hn::And(hn::BitCast(bits, loaded), magnitudes));
        for (std::int64_t i = 0; i < kElements; i += kDoubleLanes) {
          // A float's square is exact in double, so the sum is the same with and without an FMA.
          const std::int64_t first = offset / sizeof(Stored) + i;
          const Double values = load_doubles(reinterpret_cast<const Stored*>(group) + first);
          double* sums = &tally.squares[first];
          hn::Store(hn::MulAdd(values, values, hn::Load(Doubles(), sums)), Doubles(), sums);
        }
      });
  std::array<Bits, kElements> lanes;
  hn::StoreU(largest, bits, lanes.data());
  tally.largest = static_cast<std::uint32_t>(std::ranges::max(lanes)) << (32 - 8 * sizeof(Bits));
  return done;
}
#endif

// Counts the NaNs and infinities, and returns the bits of the largest finite magnitude.
template <class Stored>
std::uint32_t count_nonfinite(std::span<const Stored> values, Summary& summary) {
  std::uint32_t largest = 0, nans = 0, infinities = 0;
  for (const Stored value : values) {
    const std::uint32_t magnitude = bits_of(widen(value)) & kMagnitudeBits;
    nans += magnitude > kInfinityBits ? 1 : 0;
    infinities += magnitude == kInfinityBits ? 1 : 0;
    largest = std::max(largest, magnitude < kInfinityBits ? magnitude : 0);
  }
  summary.nans += nans;
  summary.infinities += infinities;
  return largest;
}

// Returns the block's sum of squares, and adds all else to the summary.
template <class Stored>
double summarize_block(Tensor block, std::int64_t first_word, Summary& summary) {
  const std::span values(pointer<const Stored>(block), block.count);
  BlockTally<Stored> tally;
  std::int64_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  done = add_groups(block, first_word, summary.fingerprint, tally);
#endif
  summary.fingerprint += remaining_terms(block, done, first_word);
  for (std::int64_t i = done * kWordBytes / sizeof(Stored); i < block.count; ++i) {
    const float value = widen(values[i]);
    tally.squares[i % tally.squares.size()] += double{value} * value;
    tally.largest = std::max(tally.largest, bits_of(value) & kMagnitudeBits);
  }
  if (tally.largest >= kInfinityBits) tally.largest = count_nonfinite(values, summary);
  summary.largest_magnitude = std::max<double>(summary.largest_magnitude, float_of(tally.largest));
  return fold(tally.squares);
}

template <class Stored>
void summarize_as(const op::Summarize& args) {
  constexpr std::int64_t kBlock = op::Summarize::kBlock;
  Summary summary{.fingerprint = fingerprint::length_term(args.input.bytes())};
  std::array<double, op::Summarize::kPartialsOverBlocks> partials{};
  for (std::int64_t first = 0; first < args.input.count; first += kBlock) {
    const Tensor block = args.input.slice(first, std::min(kBlock, args.input.count - first));
    const std::int64_t first_word = first * std::int64_t{sizeof(Stored)} / kWordBytes;
    partials[first / kBlock % std::ssize(partials)] +=
        summarize_block<Stored>(block, first_word, summary);
  }
  summary.sum_of_squares = summary.nans > 0 ? float_of(kCanonicalNan) : fold(partials);
  std::memcpy(pointer<void>(args.out), &summary, sizeof summary);
}

void summarize(const op::Summarize& args) {
  with_type_of(args.input, [&]<class Stored>(Stored) { summarize_as<Stored>(args); });
}

}  // namespace
}  // namespace ringfault::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ringfault::cpu {

HWY_EXPORT(fingerprint_tensor);
void run(const op::Fingerprint& args) {
  HWY_DYNAMIC_DISPATCH(fingerprint_tensor)(args);
}

HWY_EXPORT(summarize);
void run(const op::Summarize& args) {
  HWY_DYNAMIC_DISPATCH(summarize)(args);
}

void run(const op::FingerprintList& args) {
  std::fill_n(pointer<std::byte>(args.out), args.out.bytes(), std::byte{0});
  for (const op::Listed& input : args.inputs)
    run(op::Fingerprint{input.values, args.out.slice(8 * input.slot, 8)});
}

void run(const op::SummarizeList& args) {
  constexpr std::int64_t kBytes = sizeof(Summary);
  for (const op::Listed& input : args.inputs)
    run(op::Summarize{input.values, args.out.slice(kBytes * input.slot, kBytes)});
}

}  // namespace ringfault::cpu
#endif
