#pragma once

#include <optional>

#include "ringfault/inject/corruption.hpp"

namespace ringfault {

// The largest `count` or `stride` of a fault.
inline constexpr std::int64_t kLargestCount = std::int64_t{1} << 31;

// Reads `count`, and returns nothing for "all". With `whole`, the default is "all" and not 1.
std::optional<std::int64_t> read_count(const Table& fault, bool whole);

// A fault's keys `index`, `count` and `stride`, which choose elements in a tensor of any size.
struct ElementSpec {
  static ElementSpec read(const Table& fault, bool whole,
                          std::int64_t largest_index = std::int64_t{1} << 60);

  // The fewest elements that a tensor must have.
  std::int64_t reach() const { return index.value_or(0) + (count.value_or(1) - 1) * stride + 1; }
  // The chosen elements of a tensor whose `size` is at least reach().
  Elements in(std::int64_t size, const RandomStream& random, Draw draw) const;

  // Without an index, the first element is drawn. Without a count, the elements run to the end.
  std::optional<std::int64_t> index, count;
  std::int64_t stride = 1;
};

}  // namespace ringfault
