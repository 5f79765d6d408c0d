#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace ringfault {

// The median of a stream in bounded memory: exact up to `capacity` values, and from then on that
// of a uniform sample of them.
class StreamMedian {
 public:
  explicit StreamMedian(std::size_t capacity = 8192);

  void add(double value);
  std::optional<double> value() const;

 private:
  std::size_t capacity_;
  std::int64_t seen_ = 0;
  std::vector<double> sample_;
};

}  // namespace ringfault
