#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ringfault/kernels/cpu/summarize.cpp"
#include <hwy/foreach_target.h>

#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/summary.hpp"
#include "ringfault/kernels/cpu/lanes.inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ringfault::cpu::HWY_NAMESPACE {
namespace {

using Longs = hn::ScalableTag<std::uint64_t>;
using Long = hn::Vec<Longs>;
constexpr std::int64_t kWordBytes = 8;

#if HWY_TARGET != HWY_SCALAR
HWY_INLINE Long mix_round(Long x, std::uint32_t multiplier) {
  const Long mixed = hn::Xor(x, hn::MulEven(hn::BitCast(Words(), x), hn::Set(Words(), multiplier)));
  return hn::BitCast(Longs(), hn::Shuffle2301(hn::BitCast(Words(), mixed)));
}

// Adds the terms of whole groups of vectors to `sum`, and returns how many words that covered.
std::int64_t add_vector_terms(const std::uint8_t* bytes, std::int64_t words,
                              std::int64_t first_index, std::uint64_t& sum) {
  constexpr std::int64_t kWords = hn::MaxLanes(Longs());
  // Independent chains hide the multiplier's latency.
  constexpr std::int64_t kChains = 4;
  constexpr std::int64_t kPrefetchBytes = 4096;
  std::array<std::uint64_t, kWords> lanes;
  for (int i = 0; i < kWords; ++i) lanes[i] = fingerprint::position_key(first_index + i);
  Long keys = hn::LoadU(Longs(), lanes.data());
  Long sums = hn::Zero(Longs());
  std::int64_t done = 0;
  for (; done + kChains * kWords <= words; done += kChains * kWords) {
    const std::uint8_t* group = bytes + done * kWordBytes;
    for (std::int64_t line = 0; line < kChains * kWords * kWordBytes; line += 64) {
      __builtin_prefetch(group + kPrefetchBytes + line);
    }
    std::array<Long, kChains> x;
    for (std::int64_t i = 0; i < kChains; ++i) {
      const auto loaded =
          hn::LoadU(hn::ScalableTag<std::uint8_t>(), group + i * kWords * kWordBytes);
      x[i] = hn::Xor(hn::BitCast(Longs(), loaded), keys);
      keys = hn::Add(keys, hn::Set(Longs(), kWords * fingerprint::kPositionStep));
    }
    for (Long& chain : x) chain = mix_round(chain, fingerprint::kMultiplier1);
    for (Long& chain : x) chain = mix_round(chain, fingerprint::kMultiplier2);
    for (Long& chain : x) chain = mix_round(chain, fingerprint::kMultiplier3);
    for (Long& chain : x) sums = hn::Add(sums, mix_round(chain, fingerprint::kMultiplier4));
  }
  // GCC's SumOfLanes adds signed numbers, whose overflow is undefined.
  hn::StoreU(sums, Longs(), lanes.data());
  for (const std::uint64_t lane : lanes) sum += lane;
  return done;
}
#endif

std::uint64_t word_terms(const void* data, std::int64_t size, std::int64_t first_index) {
  const auto* bytes = static_cast<const std::uint8_t*>(data);
  std::uint64_t sum = 0;
  std::int64_t index = 0;
#if HWY_TARGET != HWY_SCALAR
  index = add_vector_terms(bytes, size / kWordBytes, first_index, sum);
#endif
  for (; index * kWordBytes < size; ++index) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes + index * kWordBytes, std::min(kWordBytes, size - index * kWordBytes));
    sum += fingerprint::word_term(word, first_index + index);
  }
  return sum;
}

void fingerprint_tensor(const op::Fingerprint& args) {
  const std::uint64_t sum = word_terms(pointer<void>(args.input), args.input.bytes(), 0) +
                            fingerprint::length_term(args.input.bytes());
  std::memcpy(pointer<void>(args.out), &sum, sizeof sum);
}

template <std::size_t Count>
double fold(std::array<double, Count>& partials) {
  for (std::size_t half = Count / 2; half > 0; half /= 2) {
    for (std::size_t i = 0; i < half; ++i) partials[i] += partials[i + half];
  }
  return partials[0];
}

// Plain loops, which the compiler vectorizes. A float's square is exact in double.
double sum_of_squares(const float* values, std::int64_t count) {
  std::array<double, op::Summarize::kPartialsInBlock> partials{};
  const auto add = [&](std::int64_t first, std::int64_t length) RINGFAULT_SIMD {
    for (std::int64_t i = 0; i < length; ++i) {
      partials[i] += static_cast<double>(values[first + i]) * values[first + i];
    }
  };
  std::int64_t first = 0;
  for (; first + std::ssize(partials) <= count; first += std::ssize(partials)) {
    add(first, std::ssize(partials));
  }
  add(first, count - first);
  return fold(partials);
}

void classify(const float* values, std::int64_t count, Summary& summary) {
  std::uint32_t largest = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    largest = std::max(largest, bits_of(values[i]) & kMagnitudeBits);
  }
  if (largest >= kInfinityBits) {
    largest = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::uint32_t magnitude = bits_of(values[i]) & kMagnitudeBits;
      summary.nans += magnitude > kInfinityBits ? 1 : 0;
      summary.infinities += magnitude == kInfinityBits ? 1 : 0;
      largest = std::max(largest, magnitude < kInfinityBits ? magnitude : 0);
    }
  }
  summary.largest_magnitude = std::max<double>(summary.largest_magnitude, float_of(largest));
}

// A block comes from memory once, and stays in the first-level cache for the other loops.
void summarize(const op::Summarize& args) {
  constexpr std::int64_t kBlock = op::Summarize::kBlock;
  Summary summary{.fingerprint = fingerprint::length_term(args.input.bytes())};
  std::array<double, op::Summarize::kPartialsOverBlocks> partials{};
  for (std::int64_t first = 0; first < args.input.count; first += kBlock) {
    const Tensor block = args.input.slice(first, std::min(kBlock, args.input.count - first));
    const auto* values = pointer<float>(block);
    summary.fingerprint += word_terms(values, block.bytes(), first / 2);
    partials[first / kBlock % std::ssize(partials)] += sum_of_squares(values, block.count);
    classify(values, block.count, summary);
  }
  summary.sum_of_squares = summary.nans > 0 ? float_of(kCanonicalNan) : fold(partials);
  std::memcpy(pointer<void>(args.out), &summary, sizeof summary);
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

}  // namespace ringfault::cpu
#endif
