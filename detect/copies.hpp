#pragma once

#include <vector>

#include "ringfault/detect/vote.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// Of something that every rank should have alike.
inline Vote vote_among(const Placement& placement, const std::vector<std::uint64_t>& by_rank) {
  std::vector<Ballot> ballots;
  ballots.reserve(by_rank.size());
  for (Rank rank = 0; rank < std::ssize(by_rank); ++rank)
    ballots.push_back({rank, placement.node_of(rank), by_rank[rank]});
  return Vote(ballots);
}

// For a reduced gradient that is wrong, from the vote among its copies.
inline Blame blame_for_reduced(const Vote& vote) {
  if (vote.unanimous())
    return {{}, "every copy has it, which points to a link or to the all-reduce"};
  return blame_among_copies(vote);
}

// On the weights and the optimizer's state together.
inline Vote vote_on_state(Trainer& trainer) {
  std::vector<std::uint64_t> fingerprints;
  trainer.gather(fingerprints,
                 [](Replica& replica, Rank /*rank*/) { return replica.state_fingerprint(); });
  return vote_among(trainer.placement(), fingerprints);
}

}  // namespace ringfault
