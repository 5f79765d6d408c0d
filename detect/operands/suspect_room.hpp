#pragma once

#include <algorithm>
#include <cmath>

#include "ringfault/kernels/checksum_rule.hpp"
#include "ringfault/kernels/device.hpp"

namespace ringfault {

// Every score above 1 is confirmed, whatever the threshold, so that recorded scores stay true under
// another threshold. It is rounded down, so that no score above the threshold goes unconfirmed.
inline float suspicion_from(double threshold) {
  const auto limit = static_cast<float>(std::min(threshold, 1.0));
  return limit > threshold ? std::nextafter(limit, 0.0F) : limit;
}

// The device memory in which one operation leaves its score, and its operands if that score is a
// suspicion and the worst so far. So a pass never waits for the host.
struct SuspectRoom {
  Tensor own_score() const {
    constexpr std::int64_t kBytes = sizeof(WorstScore);
    return scores.slice(scores.count - kBytes, kBytes);
  }

  // Call it once the score is written. The blocks go to the start of `operands`, which then begins
  // behind them.
  void keep(Device& device, op::KeepSuspect blocks) {
    std::int64_t count = 0;
    for (const op::KeepSuspect::Block& block : blocks.blocks) count += block.rows * block.columns;
    blocks.scores = scores;
    blocks.out = operands.slice(0, count);
    blocks.threshold = suspicion_from(threshold);
    device.run(blocks);
    operands = operands.slice(count, operands.count - count);
  }

  // The WorstScores of the earlier operations, and last this operation's, which starts as zeros.
  Tensor scores;
  Tensor operands;
  double threshold = 1;
};

}  // namespace ringfault
