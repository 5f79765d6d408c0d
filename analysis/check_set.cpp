#include "ringfault/analysis/check_set.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <tuple>

#include "ringfault/core/error.hpp"

namespace ringfault::analysis {

CheckSet cheapest_set(std::span<const CheckSet> trials, std::span<const double> costs,
                      double coverage, CheckSet kept) {
  invariant(costs.size() <= kMostChecksInSet, "all sets of checks can be tried");
  std::map<CheckSet, double> alike;
  for (const CheckSet detectors : trials) ++alike[detectors];
  const double wanted = std::ceil(coverage * static_cast<double>(trials.size()) - 1e-9);
  const auto rank_of = [&](CheckSet set) {
    double detected = 0;
    for (const auto& [detectors, count] : alike) detected += (detectors & set) != 0 ? count : 0;
    double cost = 0;
    for (std::size_t i = 0; i < costs.size(); ++i) cost += (set >> i & 1U) != 0 ? costs[i] : 0;
    return std::tuple(std::max(0.0, wanted - detected), cost, std::popcount(set), set);
  };
  auto best = rank_of(kept);
  for (CheckSet set = 1; set < CheckSet{1} << costs.size(); ++set)
    best = std::min(best, rank_of(set | kept));
  return std::get<3>(best);
}

}  // namespace ringfault::analysis
