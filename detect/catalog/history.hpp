#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "ringfault/core/ids.hpp"

namespace ringfault {

// What a check remembers of earlier steps: a row of numbers for each. It is plain data, so that a
// trial can start with a copy.
class History {
 public:
  using Rows = std::deque<std::pair<Step, std::vector<double>>>;

  History() = default;
  explicit History(Rows rows) : rows_(std::move(rows)) {}

  const Rows& rows() const { return rows_; }
  std::size_t size() const { return rows_.size(); }

  // Keeps the newest `window` rows.
  void add(Step step, std::vector<double> row, std::size_t window);
  // For a rollback.
  void drop_from(Step step);

  // Of the values that are finite and above 0; nothing with too few to go by.
  std::optional<double> median(std::size_t column) const;
  double largest(std::size_t column) const;

 private:
  Rows rows_;
};

// The lower of the middle two, so that among two the smaller counts. NaN is above all numbers.
double median_of(std::vector<double> values);

// How many times `value` is above `usual`; infinite if it is not finite.
double times_above(double value, double usual);

}  // namespace ringfault
