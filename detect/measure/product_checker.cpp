#include "ringfault/detect/measure/product_checker.hpp"

#include <algorithm>

#include "ringfault/core/number_formats.hpp"
#include "ringfault/detect/vote/confirmation.hpp"

namespace ringfault {
namespace {

Rounding rounding_of(const op::MatMul& product, bool exact) {
  return {product.out.type == DType::bf16, exact, product.a.type == DType::bf16};
}

// One segment of a, one column of b, and what belongs to both in the output and the bias.
op::KeepSuspect operands_of(const op::MatMul& product) {
  constexpr std::int64_t kRows = op::kSegmentRows;
  const std::int64_t a_row = product.a_transposed ? 1 : product.depth;
  const std::int64_t a_column = product.a_transposed ? product.rows : 1;
  const std::int64_t b_row = product.b_transposed ? 1 : product.columns;
  const std::int64_t b_column = product.b_transposed ? product.depth : 1;
  return {.places_per_major = product.columns,
          .blocks = {{{product.a, kRows, product.depth, a_row, a_column, kRows * a_row, 0},
                      {product.b, product.depth, 1, b_row, 0, 0, b_column},
                      {product.out, kRows, 1, product.columns, 0, kRows * product.columns, 1},
                      {product.bias, 1, 1, 0, 0, 0, 1}}}};
}

}  // namespace

void ProductChecker::Sizes::add(std::int64_t rows, std::int64_t columns, std::int64_t its_depth) {
  ++products;
  depth = std::max(depth, its_depth);
  sums = std::max(sums, op::segments_in(rows) * std::max(columns, its_depth));
}

ProductChecker::ProductChecker(DeviceMemory& memory, Sizes sizes, bool exact, double threshold)
    : device_(&memory.device()),
      exact_(exact),
      threshold_(threshold),
      log_(memory, sizes.products, (op::kSegmentRows + 1) * (sizes.depth + 1)) {
  for (Tensor* tensor : {&room_.a_sums, &room_.expected, &room_.sums, &room_.squares})
    *tensor = memory.allocate(DType::f32, sizes.sums);
  checked_.reserve(sizes.products);
}

void ProductChecker::clear() {
  log_.clear();
  checked_.clear();
}

op::ProductChecksums ProductChecker::room_for(const op::MatMul& product) const {
  const std::int64_t segments = op::segments_in(product.rows), sums = segments * product.columns;
  return {room_.a_sums.slice(0, segments * product.depth), room_.expected.slice(0, sums),
          room_.sums.slice(0, sums), room_.squares.slice(0, sums)};
}

Tensor ProductChecker::sums_of(const op::MatMul& product) const {
  const op::ProductChecksums room = room_for(product);
  device_->run(op::SegmentSums{product.out, room.sums, {}, product.rows, product.columns});
  return room.sums;
}

Tensor ProductChecker::check(const OperationLabel& label, op::MatMul product, bool inside_kernel,
                             FunctionRef<void(const Operation&)> run) {
  const bool inside = inside_kernel && exact_;
  if (!inside) run(product);
  // Another checker may have asked the kernel for its sums already.
  if (!inside || product.checksums.a_sums.empty()) {
    product.checksums = room_for(product);
    device_->run(op::SegmentSums{product.a,
                                 product.checksums.a_sums,
                                 {},
                                 product.rows,
                                 product.depth,
                                 product.a_transposed});
  }
  if (inside) {
    run(product);
  } else {
    device_->run(op::ExpectedSums{product});
    device_->run(op::SegmentSums{product.out, product.checksums.sums, product.checksums.squares,
                                 product.rows, product.columns});
  }
  Rounding of_sums = rounding_of(product, exact_);
  of_sums.bf16 = of_sums.bf16 && !inside;
  const float limit = sum_limit_of_product(of_sums, product.depth);
  device_->run(op::CompareSums{product, limit, log_.add(*device_, label)});
  log_.keep_if_suspect(*device_, operands_of(product), threshold_);
  checked_.push_back(product);
  return product.checksums.sums;
}

bool ProductChecker::has_erred_at(const op::MatMul& product, std::int64_t place,
                                  std::span<const float> operands) const {
  const std::int64_t first_row = place / product.columns * op::kSegmentRows;
  const std::span<const float> stored_b =
      operands.subspan(op::kSegmentRows * product.depth, product.depth);
  const std::span<const float> out = operands.subspan((op::kSegmentRows + 1) * product.depth);
  std::vector<float> b(stored_b.begin(), stored_b.end());
  if (product.a.type == DType::bf16) {
    for (float& value : b) value = widen(narrow<Bf16>(value));
  }
  return has_erred(
      SuspectColumn{operands, b, out.first(std::min(op::kSegmentRows, product.rows - first_row)),
                    out[op::kSegmentRows]},
      rounding_of(product, exact_));
}

WorstOperation ProductChecker::worst() const {
  return log_.worst(*device_, threshold_,
                    [&](std::size_t index, std::int64_t place, std::span<const float> operands) {
                      return has_erred_at(checked_[index], place, operands);
                    });
}

}  // namespace ringfault
