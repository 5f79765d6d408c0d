#include "ringfault/core/random.hpp"

#include <Random123/philox.h>

#include <cmath>

#include "ringfault/core/error.hpp"

namespace ringfault {

std::array<std::uint64_t, 4> RandomStream::block(Draw draw) const {
  const r123::Philox4x64::key_type key{{seed_, static_cast<std::uint64_t>(purpose_)}};
  const r123::Philox4x64::ctr_type counter{{static_cast<std::uint64_t>(draw.index),
                                            static_cast<std::uint64_t>(draw.rank),
                                            static_cast<std::uint64_t>(draw.step), owner_}};
  const auto words = r123::Philox4x64()(counter, key);
  return {words[0], words[1], words[2], words[3]};
}

std::int64_t RandomStream::below(std::int64_t bound, Draw draw) const {
  invariant(bound > 0, "there is something to draw from");
  // The bias is at most bound / 2^64.
  return static_cast<std::int64_t>(bits(draw) % static_cast<std::uint64_t>(bound));
}

double RandomStream::uniform(Draw draw) const {
  return static_cast<double>(bits(draw) >> 11U) * 0x1p-53;
}

RandomSequence::result_type RandomSequence::operator()() {
  if (left_ == 0) {
    block_ = stream_.block(next_);
    ++next_.index;
    left_ = block_.size();
  }
  return block_[--left_];
}

double RandomSequence::exponential() {
  return -std::log(uniform());
}

float RandomStream::normal(Draw draw) const {
  constexpr int kBits = 21;
  constexpr std::uint64_t kLargest = (1U << kBits) - 1;
  std::uint64_t sum = 0;
  for (const std::uint64_t word : block(draw)) {
    sum += (word & kLargest) + ((word >> kBits) & kLargest) + ((word >> 2 * kBits) & kLargest);
  }
  return static_cast<float>((static_cast<double>(sum) - 6.0 * kLargest) / (kLargest + 1));
}

}  // namespace ringfault
