#include "ringfault/detect/scoring/copies.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace ringfault {

bool differ(const std::vector<std::uint64_t>& by_rank) {
  return std::ranges::adjacent_find(by_rank, std::not_equal_to()) != by_rank.end();
}

Vote vote_among(const Placement& placement, const std::vector<std::uint64_t>& by_rank) {
  std::vector<Ballot> ballots;
  ballots.reserve(by_rank.size());
  for (Rank rank = 0; rank < std::ssize(by_rank); ++rank)
    ballots.push_back({rank, placement.node_of(rank), by_rank[rank]});
  return Vote(ballots);
}

Blame blame_for_reduced(const Vote& vote) {
  if (vote.unanimous())
    return {{}, "every copy has it, which points to a link or to the all-reduce"};
  return blame_among_copies(vote);
}

std::optional<Blame> blame_if_weights_differ(const Placement& placement,
                                             const std::vector<std::uint64_t>& fingerprints) {
  if (!differ(fingerprints)) return std::nullopt;
  Blame blame = blame_among_copies(vote_among(placement, fingerprints));
  blame.reason.insert(0, "the weights differ; ");
  return blame;
}

Inspection judge_fingerprints(const Placement& placement,
                              const std::vector<std::uint64_t>& fingerprints,
                              FunctionRef<std::vector<std::string>()> differing_tensors) {
  if (!differ(fingerprints)) return {};
  const Vote vote = vote_among(placement, fingerprints);
  const std::vector<std::string> tensors = differing_tensors();
  return {static_cast<double>(vote.dissenting.size()),
          Finding{"mismatch", fmt::format("the replicas differ in {}", name_tensors(tensors)),
                  tensors, blame_among_copies(vote)}};
}

}  // namespace ringfault
