#include "ringfault/detect/scoring/nonfinite.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/detect/scoring/copies.hpp"

namespace ringfault {
namespace {

constexpr std::uint64_t kFinite = 0;

}  // namespace

std::uint64_t finiteness(const Summary& gradient) {
  return gradient.nonfinite() > 0 ? 1 : kFinite;
}

void NonfiniteCount::add(Rank rank, const Summary& gradient) {
  if (gradient.nonfinite() > 0) ranks_.push_back(rank);
  nans_ = nans_ || gradient.nans > 0;
  infinities_ = infinities_ || gradient.infinities > 0;
  most_ = std::max(most_, gradient.nonfinite());
}

Finding NonfiniteCount::describe(const std::vector<std::string>& tensors, bool reduced) const {
  const char* kind = nans_ ? "nan" : "inf";
  const char* name = nans_ ? "NaN" : "Inf";
  if (nans_ && infinities_) {
    kind = "nan+inf";
    name = "NaN and Inf";
  }
  return {
      kind,
      fmt::format("{} in the gradient of {} on {}, {} the all-reduce", name, name_tensors(tensors),
                  numbered("rank", ranks_), reduced ? "after" : "before"),
      tensors};
}

// A rank is blamed once two other nodes get a finite gradient from its micro-batch, and cleared
// if a healthy one does not. A GPU whose own gradient is not finite clears nobody.
Blame NonfiniteCount::blame_owners(const Placement& placement, AskNode ask) const {
  if (placement.nodes() == 1) return {{}, too_few_nodes(placement)};
  const auto finite_ballots = [](const Audit& audit) {
    return std::count_if(audit.ballots.begin(), audit.ballots.end(),
                         [](const Ballot& ballot) { return ballot.value == kFinite; });
  };
  const bool any_healthy = std::ssize(ranks_) < placement.ranks();
  const auto undecided = [&](const Audit& audit) {
    const Ballot& last = audit.ballots.back();
    if (last.value == kFinite) return finite_ballots(audit) < 2;
    return any_healthy && std::binary_search(ranks_.begin(), ranks_.end(), last.rank);
  };
  const std::vector<std::uint64_t> next = ask(1, ranks_);
  std::vector<Audit> audits;
  audits.reserve(ranks_.size());
  for (const Rank owner : ranks_) audits.push_back(open_audit(placement, owner, 1, next[owner]));
  for (int voters = 2; voters < std::min(kMostVoters, placement.nodes()); ++voters) {
    ask_another_node(audits, undecided, placement, ask);
  }

  Blame blame{{}, "two other nodes get a finite gradient from the same micro-batch"};
  for (const Audit& audit : audits) {
    if (finite_ballots(audit) >= 2) blame.ranks.push_back(audit.owner());
  }
  if (!blame.ranks.empty()) return blame;
  if (std::none_of(audits.begin(), audits.end(), undecided)) {
    return {{},
            "another node reproduces it, which points to the data or the model, not to a GPU",
            true};
  }
  return {{},
          placement.nodes() < 3 ? too_few_nodes(placement)
                                : "no majority: fewer than two nodes get a finite gradient"};
}

// All copies of the mean should be alike.
Blame NonfiniteCount::blame_copies(const Placement& placement) const {
  std::vector<std::uint64_t> ballots(placement.ranks(), kFinite);
  for (const Rank rank : ranks_) ballots[rank] = 1;
  const Vote vote = vote_among(placement, ballots);
  if (ballots.size() > 1 && vote.unanimous()) {
    return {{}, "every copy has it, as when the sum of finite gradients overflows"};
  }
  if (ballots.size() >= 3 && vote.has_majority() && vote.leading.front().value != kFinite) {
    return {{}, "most copies have it"};
  }
  return blame_among_copies(vote);
}

}  // namespace ringfault
