#include "ringfault/detect/operands/checked_product.hpp"

#include <vector>

#include "ringfault/core/number_formats.hpp"

namespace ringfault {

void CheckedProduct::sum_first_factor(Device& device) const {
  device.run(op::SegmentSums{
      product.a, product.checksums.a_sums, {}, product.rows, product.depth, product.a_transposed});
}

void CheckedProduct::sum_outside_the_kernel(Device& device) const {
  const op::ProductChecksums& sums = product.checksums;
  device.run(op::ExpectedSums{product});
  if (!addend.empty()) {
    device.run(op::SegmentSums{addend, sums.sums, {}, product.rows, product.columns});
    device.run(op::Accumulate{sums.expected, sums.sums});
  }
  device.run(op::SegmentSums{product.out, sums.sums, sums.squares, product.rows, product.columns});
}

void CheckedProduct::score(Device& device, bool from_accumulators, SuspectRoom room) const {
  Rounding of_sums = rounding;
  of_sums.bf16 = rounding.bf16 && !from_accumulators;
  device.run(
      op::CompareSums{product, sum_limit_of_product(of_sums, product.depth), room.own_score()});

  // One segment of a, one column of b, and what belongs to both in the output and the addend.
  using Block = op::KeepSuspect::Block;
  constexpr std::int64_t kRows = op::kSegmentRows;
  const std::int64_t a_row = product.a_transposed ? 1 : product.depth;
  const std::int64_t a_column = product.a_transposed ? product.rows : 1;
  const std::int64_t b_row = product.b_transposed ? 1 : product.columns;
  const std::int64_t b_column = product.b_transposed ? product.depth : 1;
  const auto column_of = [&](Tensor matrix) {
    return Block{matrix, kRows, 1, product.columns, 0, kRows * product.columns, 1};
  };
  room.keep(
      device,
      {.places_per_major = product.columns,
       .blocks = {Block{product.a, kRows, product.depth, a_row, a_column, kRows * a_row, 0},
                  Block{product.b, product.depth, 1, b_row, 0, 0, b_column}, column_of(product.out),
                  addend.empty() ? Block{product.bias, kRows, 1, 0, 0, 0, 1} : column_of(addend)}});
}

burn_in::Product CheckedProduct::suspect_at(std::int64_t place,
                                            std::span<const float> operands) const {
  const std::int64_t rows =
      std::min(op::kSegmentRows, product.rows - place / product.columns * op::kSegmentRows);
  const auto a = operands.first(rows * product.depth);
  const auto b = operands.subspan(op::kSegmentRows * product.depth, product.depth);
  const DType out_type = product.a.type == DType::bf16 ? product.out.type : DType::f32;
  burn_in::Product suspect{{product.rows, product.columns, product.depth, product.a.type, out_type,
                            product.a_transposed, product.b_transposed},
                           burn_in::Inputs::given,
                           {a.begin(), a.end()},
                           {b.begin(), b.end()}};
  if (product.a.type == DType::bf16) {
    for (float& value : suspect.b) value = widen(narrow<Bf16>(value));
  }
  return suspect;
}

bool CheckedProduct::has_erred_at(std::int64_t place, std::span<const float> operands) const {
  const burn_in::Product suspect = suspect_at(place, operands);
  const std::int64_t rows = suspect.row_period();
  const std::span<const float> out = operands.subspan((op::kSegmentRows + 1) * product.depth);
  return has_erred(
      SuspectColumn{operands, suspect.b, out.first(rows), out.subspan(op::kSegmentRows, rows)},
      rounding);
}

}  // namespace ringfault
