#include "ringfault/detect/vote/copies.hpp"

namespace ringfault {

namespace {

std::optional<Rank> first_that_differs(const ParallelLayout& layout,
                                       const std::vector<std::uint64_t>& by_rank) {
  for (Rank rank = 0; rank < std::ssize(by_rank); ++rank) {
    if (by_rank[rank] != by_rank[layout.first_holder(rank)]) return rank;
  }
  return std::nullopt;
}

}  // namespace

bool copies_differ(const Placement& placement, const std::vector<std::uint64_t>& by_rank) {
  return first_that_differs(placement.layout(), by_rank).has_value();
}

Vote vote_among(const Placement& placement, const std::vector<std::uint64_t>& by_rank) {
  const ParallelLayout layout = placement.layout();
  std::vector<Ballot> ballots;
  for (const Rank rank : layout.holders_with(first_that_differs(layout, by_rank).value_or(0)))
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
  if (!copies_differ(placement, fingerprints)) return std::nullopt;
  Blame blame = blame_among_copies(vote_among(placement, fingerprints));
  blame.reason.insert(0, "the weights differ; ");
  return blame;
}

}  // namespace ringfault
