#include "ringfault/detect/measure/product_checker.hpp"

#include <algorithm>

namespace ringfault {
namespace {

Rounding rounding_of(const op::MatMul& product, bool exact) {
  const bool rounds_factors = !exact && product.a.type != DType::bf16;
  return {product.out.type == DType::bf16, exact, rounds_factors ? kBf16Roundoff : 0};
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
      log_(memory, sizes.products, CheckedProduct::operand_count(sizes.depth)) {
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
  const bool has_sums = inside && !product.checksums.a_sums.empty();
  if (!has_sums) product.checksums = room_for(product);
  const CheckedProduct& checked =
      checked_.emplace_back(CheckedProduct{product, rounding_of(product, exact_)});
  if (!has_sums) checked.sum_first_factor(*device_);
  if (inside) {
    run(product);
  } else {
    checked.sum_outside_the_kernel(*device_);
  }
  checked.score(*device_, inside, log_.add(*device_, label, threshold_));
  return product.checksums.sums;
}

WorstOperation ProductChecker::worst() const {
  return log_.worst(*device_, threshold_,
                    [&](std::size_t index, std::int64_t place, std::span<const float> operands) {
                      return checked_[index].has_erred_at(place, operands);
                    });
}

}  // namespace ringfault
