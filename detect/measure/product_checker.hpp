#pragma once

#include <vector>

#include "ringfault/detect/measure/suspect_log.hpp"
#include "ringfault/detect/operands/checked_product.hpp"

namespace ringfault {

// Holds products on one device to their checksums, and confirms the worst of a pass on the CPU.
class ProductChecker {
 public:
  // The most that the products of one pass can have.
  struct Sizes {
    std::int64_t products = 0, depth = 0;
    // Of the segments times the longer of the depth and the columns.
    std::int64_t sums = 0;

    void add(std::int64_t rows, std::int64_t columns, std::int64_t its_depth);
  };

  // `exact` is the back end's.
  ProductChecker(DeviceMemory& memory, Sizes sizes, bool exact, double threshold);

  void clear();
  // Has `run` compute the product, and scores it. With `inside_kernel` an exact back end takes the
  // sums from its accumulators. Returns the segment sums of the output.
  Tensor check(const OperationLabel& label, op::MatMul product, bool inside_kernel,
               FunctionRef<void(const Operation&)> run);
  // Takes the segment sums of an earlier product's output again.
  Tensor sums_of(const op::MatMul& product) const;
  WorstOperation worst() const;

 private:
  op::ProductChecksums room_for(const op::MatMul& product) const;

  Device* device_;
  bool exact_;
  double threshold_;
  op::ProductChecksums room_;
  SuspectLog log_;
  std::vector<CheckedProduct> checked_;
};

}  // namespace ringfault
