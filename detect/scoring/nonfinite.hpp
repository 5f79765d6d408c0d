#pragma once

#include "ringfault/core/summary.hpp"
#include "ringfault/detect/scoring/audit.hpp"
#include "ringfault/detect/scoring/finding.hpp"

namespace ringfault {

// A gradient as a ballot's value.
std::uint64_t finiteness(const Summary& gradient);

// The NaN and Inf in the ranks' gradients.
class NonfiniteCount {
 public:
  // In the order of the ranks.
  void add(Rank rank, const Summary& gradient);

  // The largest count on one rank.
  double score() const { return static_cast<double>(most_); }
  const std::vector<Rank>& ranks() const { return ranks_; }

  // Without blame.
  Finding describe(const std::vector<std::string>& tensors, bool reduced) const;
  // Before the all-reduce, where the replicas' weights agree. `ask` gives finiteness().
  Blame blame_owners(const Placement& placement, AskNode ask) const;
  // After it, where every rank's own gradient was finite.
  Blame blame_copies(const Placement& placement) const;

 private:
  std::vector<Rank> ranks_;
  bool nans_ = false, infinities_ = false;
  std::int64_t most_ = 0;
};

}  // namespace ringfault
