#pragma once

#include <span>

#include "ringfault/detect/operands/suspect_room.hpp"
#include "ringfault/detect/vote/confirmation.hpp"

namespace ringfault {

// One layer's attention under the check `attention`, after its backward pass.
struct CheckedAttention {
  // The floats that SuspectRoom::operands needs.
  std::int64_t operand_count() const;
  void score(Device& device, SuspectRoom room) const;
  // From the operands that score() has kept, and the place of its score.
  bool has_erred_at(std::int64_t place, std::span<const float> operands) const;

  // Without the limit and the room for the score.
  op::AttentionIdentities tensors;
  Rounding rounding;
  // Of the scores.
  double scale = 1;
  bool causal = true;
  // What is added to the scores, with the keys as its channels. It can be empty.
  op::Heads mask;

 private:
  std::int64_t group() const { return tensors.shape.heads / tensors.kv_heads; }
  // A mask that is the same for all heads is kept once.
  std::int64_t masks() const;
};

}  // namespace ringfault
