#pragma once

#include <vector>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/placement.hpp"
#include "ringfault/detect/vote/vote.hpp"

namespace ringfault {

// The most nodes that vote on one micro-batch, its owner included.
inline constexpr int kMostVoters = 5;

// The opinions on one rank's micro-batch: its owner's, then those of the next nodes of the ring.
struct Audit {
  std::vector<Ballot> ballots;

  Rank owner() const { return ballots.front().rank; }
};

// Has each owner's micro-batch computed `distance` nodes further on. The results are by rank.
using AskNode =
    FunctionRef<std::vector<std::uint64_t>(int distance, const std::vector<Rank>& owners)>;

// Opens an audit with the owner's result and that of the next node.
Audit open_audit(const Placement& placement, Rank owner, std::uint64_t own, std::uint64_t next);

// Adds the next node's ballot to each wanted audit. They must all have as many ballots.
void ask_another_node(std::vector<Audit>& audits, FunctionRef<bool(const Audit&)> wanted,
                      const Placement& placement, AskNode ask);

// Settles audits whose two ballots differ, by asking a third node, and more if need be.
Blame blame_by_majority(std::vector<Audit> disputed, const Placement& placement, AskNode ask);

// The reason to give where a cluster is too small to blame anyone.
std::string too_few_nodes(const Placement& placement);

}  // namespace ringfault
