#pragma once

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/placement.hpp"
#include "ringfault/detect/scoring/finding.hpp"

// Votes on something that every rank should have alike.
namespace ringfault {

// It may cost a pass over memory, so it is asked only after an alarm.
using AskVote = FunctionRef<Vote()>;

bool differ(const std::vector<std::uint64_t>& by_rank);
Vote vote_among(const Placement& placement, const std::vector<std::uint64_t>& by_rank);

// For a reduced gradient that is wrong, from the vote among its copies.
Blame blame_for_reduced(const Vote& vote);

// The vote among the replicas, if their weights differ. Then an audit would judge weights and not
// GPUs, and two wrong replicas could outvote a right one.
std::optional<Blame> blame_if_weights_differ(const Placement& placement,
                                             const std::vector<std::uint64_t>& fingerprints);

// The check `fingerprint`. The score is the number of replicas outside the largest group.
Inspection judge_fingerprints(const Placement& placement,
                              const std::vector<std::uint64_t>& fingerprints,
                              FunctionRef<std::vector<std::string>()> differing_tensors);

}  // namespace ringfault
