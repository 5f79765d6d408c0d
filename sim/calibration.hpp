#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ringfault/sim/nccl_tests.hpp"

namespace ringfault::sim {

// A flat ring's two numbers.
struct RingFit {
  // By weighted least squares. It needs two rows.
  static RingFit of(std::span<const AllReduceTable::Row> rows, int ranks);

  Duration predict(double bytes, int ranks) const;

  Duration latency{0};
  double bytes_per_second = 0;
};

// Of predicted / measured - 1, without its sign.
struct FitError {
  static FitError of(const RingFit& fit, std::span<const AllReduceTable::Row> rows, int ranks);

  std::size_t rows = 0;
  double mean = 0, largest = 0;
};

// At small sizes NCCL takes trees and other protocols, and no ring fits. These are the rows from
// the first that reaches half of the table's best bandwidth.
std::span<const AllReduceTable::Row> bandwidth_bound_rows(const AllReduceTable& table);

struct Calibration {
  // Too few rows are an InputError.
  explicit Calibration(AllReduceTable measured);

  AllReduceTable table;
  RingFit fit;
  FitError error;
  // Of a fit to the first, third and so on, on the rows between; nothing with under four rows.
  std::optional<FitError> held_out;
};

}  // namespace ringfault::sim
