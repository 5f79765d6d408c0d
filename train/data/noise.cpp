#include "ringfault/train/data/noise.hpp"

#include <algorithm>

namespace ringfault {

Noise::Noise(const Table& noise, const ModelShape& shape, std::uint64_t seed)
    : shape_(shape),
      shuffles_(noise.boolean("shuffle_sums", false)),
      odd_batch_probability_(noise.number("odd_batch_probability", 0, {0, 1})),
      random_(seed, Purpose::noise) {
  if (shuffles_ && shape.micro_batch == 1)
    noise.fail("shuffle_sums", "needs a train.micro_batch of 2 or more");
}

void Noise::apply(Step step, Rank rank, std::int64_t execution,
                  std::span<std::uint32_t> batch) const {
  // One token over and over, as in a stretch of padding or a broken document.
  if (odd_batch_probability_ > 0 && random_.uniform({step, rank}) < odd_batch_probability_) {
    std::ranges::fill(batch, std::uint32_t{batch.front()});
  }
  if (!shuffles_) return;
  // Every sum over the tokens then has another order.
  RandomSequence random(random_, step, rank, 1 + execution);
  for (std::int64_t slot = shape_.micro_batch - 1; slot > 0; --slot) {
    const std::int64_t other = random.below(slot + 1);
    for (std::int64_t half = 0; half < 2 && other != slot; ++half) {
      const auto sequence = [&](std::int64_t at) {
        return batch.subspan(half * shape_.tokens() + at * shape_.context, shape_.context);
      };
      std::ranges::swap_ranges(sequence(slot), sequence(other));
    }
  }
}

}  // namespace ringfault
