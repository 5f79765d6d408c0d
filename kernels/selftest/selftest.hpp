#pragma once

#include <string>
#include <vector>

#include "ringfault/core/units.hpp"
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

  // An exact back end must give the same bits. Any other must come within bf16's rounding, and give
  // its own bits twice.
  std::vector<OperationResult> compare(const Backend& backend) const;

 private:
  struct Row {
    OperationCase operation_case;
    Values values;
    std::vector<std::string> results;
    std::vector<DType> types;

    bool is_met_by(const Backend& backend) const;
  };

  std::vector<Row> rows_;
};

// Bytes a second, measured on a tensor of `bytes`.
struct Bandwidth {
  double fingerprint = 0;
  double summarize = 0;
};

Bandwidth measure_bandwidth(const Backend& backend, std::int64_t bytes);

struct Soak {
  std::int64_t repeats = 0;
  std::int64_t mismatches = 0;
};

// Keeps the device multiplying matrices of `size` squared, and compares every result with the
// first.
Soak soak(const Backend& backend, std::int64_t size, Duration duration);

}  // namespace ringfault::selftest
