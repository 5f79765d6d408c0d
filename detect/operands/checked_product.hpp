#pragma once

#include <span>

#include "ringfault/detect/operands/suspect_room.hpp"
#include "ringfault/detect/vote/confirmation.hpp"
#include "ringfault/kernels/selftest/burn_in/product.hpp"

namespace ringfault {

// One matrix product under the check `matmul`.
struct CheckedProduct {
  // The floats that SuspectRoom::operands needs.
  static constexpr std::int64_t operand_count(std::int64_t depth) {
    return (op::kSegmentRows + 1) * depth + 2 * op::kSegmentRows;
  }

  // Writes `checksums.a_sums`. A kernel that takes the other sums itself needs these first.
  void sum_first_factor(Device& device) const;
  // Writes the other sums, from the stored output.
  void sum_outside_the_kernel(Device& device) const;
  // `from_accumulators` is whether the kernel has taken the sums, before it rounded its output.
  void score(Device& device, bool from_accumulators, SuspectRoom room) const;
  // From the operands that score() has kept, and the place of its score.
  bool has_erred_at(std::int64_t place, std::span<const float> operands) const;
  // The same operands as a product for the burn-in: the suspect segment and column fill its shape.
  burn_in::Product suspect_at(std::int64_t place, std::span<const float> operands) const;

  op::MatMul product;
  Rounding rounding;
  // A matrix that was added to the product in place of a bias. Only outside the kernel.
  Tensor addend;
};

}  // namespace ringfault
