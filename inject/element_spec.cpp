#include "ringfault/inject/element_spec.hpp"

#include <algorithm>

namespace ringfault {

std::optional<std::int64_t> read_count(const Table& fault, bool whole) {
  if (fault.has_text("count") || (whole && !fault.has("count"))) {
    fault.choice("count", "all", {"all"});
    return std::nullopt;
  }
  return fault.integer("count", 1, {1, kLargestCount});
}

ElementSpec ElementSpec::read(const Table& fault, bool whole, std::int64_t largest_index) {
  ElementSpec spec{.count = read_count(fault, whole),
                   .stride = fault.integer("stride", 1, {1, kLargestCount})};
  if (fault.has("index")) spec.index = fault.integer("index", 0, {0, largest_index});
  return spec;
}

Elements ElementSpec::in(std::int64_t size, const RandomStream& random, Draw draw) const {
  const std::int64_t starts = count ? size - reach() + 1 : std::min(stride, size);
  const std::int64_t first = index ? *index : random.below(starts, draw);
  return {first, count.value_or((size - 1 - first) / stride + 1), stride};
}

}  // namespace ringfault
