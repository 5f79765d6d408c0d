#pragma once

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/placement.hpp"
#include "ringfault/detect/vote/finding.hpp"

// Votes on something that every rank should have alike.
namespace ringfault {

// Whether two ranks that hold the same shard have different values.
bool copies_differ(const Placement& placement, const std::vector<std::uint64_t>& by_rank);

// The vote among the holders of the first shard whose copies differ, or else of the first shard.
Vote vote_among(const Placement& placement, const std::vector<std::uint64_t>& by_rank);

// For a reduced gradient that is wrong, from the vote among its copies.
Blame blame_for_reduced(const Vote& vote);

// The vote among the replicas, if their weights differ. Then an audit would judge weights and not
// GPUs, and two wrong replicas could outvote a right one.
std::optional<Blame> blame_if_weights_differ(const Placement& placement,
                                             const std::vector<std::uint64_t>& fingerprints);

}  // namespace ringfault
