#pragma once

#include <variant>

#include "ringfault/kernels/rules/adamw.hpp"

namespace ringfault {

// The table of optimizers. A rule has kName; kStates, the names of its state per weight; read(),
// for its scenario keys; and factors(), which gives the Factors of one update. Factors::apply() is
// the rule for one element, and every back end compiles it.
using UpdateRule = std::variant<rules::AdamW>;

inline constexpr std::size_t kMostOptimizerStates = 3;

}  // namespace ringfault
