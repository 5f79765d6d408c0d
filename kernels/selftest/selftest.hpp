#pragma once

#include <string>
#include <vector>

#include "ringfault/kernels/selftest/operation_cases.hpp"

namespace ringfault::selftest {

struct OperationResult {
  std::string operation;
  std::int64_t cases = 0;
  // The details of the cases that gave other bits than the reference.
  std::vector<std::string> failures;
};

OperationResult merged(const std::string& name, const std::vector<OperationResult>& results);

// Every operation's results on the CPU's plain scalar path, to hold a device against.
class Reference {
 public:
  Reference();

  // Runs every case on aligned and on unaligned tensors. An exact back end must give the same bits.
  // Any other must come within bf16's rounding, and give its own bits twice.
  std::vector<OperationResult> compare(const Backend& backend) const;

 private:
  struct Row {
    OperationCase operation_case;
    Values values;
    std::vector<std::string> results;
    std::vector<DType> types;

    bool is_met_by(const Backend& backend, Alignment alignment) const;
  };

  std::vector<Row> rows_;
};

}  // namespace ringfault::selftest
