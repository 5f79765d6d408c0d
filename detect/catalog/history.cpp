#include "ringfault/detect/catalog/history.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ringfault {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

}  // namespace

void History::add(Step step, std::vector<double> row, std::size_t window) {
  rows_.emplace_back(step, std::move(row));
  if (rows_.size() > window) rows_.pop_front();
}

void History::drop_from(Step step) {
  while (!rows_.empty() && rows_.back().first >= step) rows_.pop_back();
}

std::optional<double> History::median(std::size_t column) const {
  constexpr std::size_t kFewest = 5;
  std::vector<double> values;
  for (const auto& [step, row] : rows_) {
    if (std::isfinite(row[column]) && row[column] > 0) values.push_back(row[column]);
  }
  return values.size() < kFewest ? std::nullopt : std::optional(median_of(std::move(values)));
}

double History::largest(std::size_t column) const {
  double most = 0;
  for (const auto& [step, row] : rows_) {
    if (std::isfinite(row[column])) most = std::max(most, row[column]);
  }
  return most;
}

double median_of(std::vector<double> values) {
  std::ranges::replace_if(
      values, [](double value) { return std::isnan(value); }, kUnbounded);
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

double times_above(double value, double usual) {
  if (!std::isfinite(value)) return kUnbounded;
  return value == 0 ? 0 : value / usual;
}

}  // namespace ringfault
