#include "ringfault/detect/vote/vote.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

std::vector<int> distinct(std::span<const Ballot> ballots, int Ballot::*field) {
  std::set<int> found;
  for (const Ballot& ballot : ballots) found.insert(ballot.*field);
  return {found.begin(), found.end()};
}

}  // namespace

Vote::Vote(std::span<const Ballot> ballots) {
  std::map<std::uint64_t, int> support;
  for (const Ballot& ballot : ballots) ++support[ballot.value];
  std::uint64_t commonest = ballots.empty() ? 0 : ballots.front().value;
  for (const Ballot& ballot : ballots) {
    if (support[ballot.value] > support[commonest]) commonest = ballot.value;
  }
  for (const Ballot& ballot : ballots) {
    (ballot.value == commonest ? leading : dissenting).push_back(ballot);
  }
}

Blame blame_among_copies(const Vote& vote) {
  const std::size_t copies = vote.leading.size() + vote.dissenting.size();
  if (copies < 3) return {{}, fmt::format("a vote needs three copies, and the job has {}", copies)};
  if (!vote.has_majority()) {
    return {{},
            fmt::format("no majority: at most {} of {} copies agree", vote.leading.size(), copies)};
  }
  const std::vector<Node> nodes = nodes_of(vote.dissenting);
  if (nodes.size() > 1) {
    return {{}, fmt::format("the minority lies on {}, not on one node", numbered("node", nodes))};
  }
  return {ranks_of(vote.dissenting),
          fmt::format("outvoted by {} of {} copies", vote.leading.size(), copies)};
}

std::vector<Rank> ranks_of(std::span<const Ballot> ballots) {
  return distinct(ballots, &Ballot::rank);
}

std::vector<Node> nodes_of(std::span<const Ballot> ballots) {
  return distinct(ballots, &Ballot::node);
}

}  // namespace ringfault
