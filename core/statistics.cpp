#include "ringfault/core/statistics.hpp"

#include <algorithm>

#include "ringfault/core/random.hpp"

namespace ringfault {

StreamMedian::StreamMedian(std::size_t capacity) : capacity_(capacity) {
  sample_.reserve(capacity);
}

void StreamMedian::add(double value) {
  ++seen_;
  if (sample_.size() < capacity_) {
    sample_.push_back(value);
    return;
  }
  // A reservoir, since keeping every nth step would beat against checks that run every nth step.
  const auto slot =
      static_cast<std::size_t>(RandomStream(0, Purpose::sampling).below(seen_, {.index = seen_}));
  if (slot < capacity_) sample_[slot] = value;
}

std::optional<double> StreamMedian::value() const {
  if (sample_.empty()) return std::nullopt;
  std::vector<double> sorted = sample_;
  std::sort(sorted.begin(), sorted.end());
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

}  // namespace ringfault
