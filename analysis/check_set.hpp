#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ringfault::analysis {

// Bit i stands for check i.
using CheckSet = std::uint32_t;
inline constexpr std::size_t kMostChecksInSet = 20;

// The cheapest set that detects this share of the trials, each given as the checks that detect it.
// If none does, the cheapest of those that detect the most. It always holds the checks in `kept`.
CheckSet cheapest_set(std::span<const CheckSet> trials, std::span<const double> costs,
                      double coverage, CheckSet kept = 0);

}  // namespace ringfault::analysis
