#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>

#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// What a scenario expects of a number: `key = 12`, or `key = { at_least = 1, at_most = 2 }`.
struct Bounds {
  static Bounds read(const Table& table, std::string_view key) {
    constexpr NumberRange kAny{-std::numeric_limits<double>::max()};
    if (!table.has_table(key)) {
      const double value = table.number(key, 0, kAny);
      return {value, value};
    }
    const Table ends = table.table(key);
    const Bounds bounds{ends.has("at_least") ? ends.number("at_least", 0, kAny) : -HUGE_VAL,
                        ends.has("at_most") ? ends.number("at_most", 0, kAny) : HUGE_VAL};
    if (std::isinf(bounds.least) && std::isinf(bounds.most))
      table.fail(key, "needs at_least, at_most or both");
    if (bounds.least > bounds.most) ends.fail("at_least", "is above at_most");
    return bounds;
  }

  // NaN lies within none. A value that is no count equals a single number to fp32's precision.
  bool holds(double value) const {
    const double slack = least == most && value != std::floor(value) ? 1e-6 * std::abs(least) : 0;
    return value >= least - slack && value <= most + slack;
  }

  std::string text() const {
    if (least == most) return fmt::format("{}", least);
    if (std::isinf(least)) return fmt::format("at most {}", most);
    return std::isinf(most) ? fmt::format("at least {}", least)
                            : fmt::format("{} to {}", least, most);
  }

  double least = -HUGE_VAL, most = HUGE_VAL;
};

}  // namespace ringfault
