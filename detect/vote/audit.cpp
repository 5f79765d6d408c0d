#include "ringfault/detect/vote/audit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

std::vector<Ballot> outvoted_in(const std::vector<Audit>& audits) {
  std::vector<Ballot> outvoted;
  for (const Audit& audit : audits) {
    const Vote vote(audit.ballots);
    if (!vote.has_majority()) continue;
    outvoted.insert(outvoted.end(), vote.dissenting.begin(), vote.dissenting.end());
  }
  return outvoted;
}

// Two GPUs with the same fault can outvote a healthy one. So where a majority rests on a GPU that
// lost another vote, more nodes are asked.
void widen_doubtful_votes(std::vector<Audit>& audits, const Placement& placement, AskNode ask) {
  const std::vector<Rank> outvoted = ranks_of(outvoted_in(audits));
  const auto is_outvoted = [&](const Ballot& ballot) {
    return std::binary_search(outvoted.begin(), outvoted.end(), ballot.rank);
  };
  std::set<Rank> doubtful;
  for (const Audit& audit : audits) {
    const Vote vote(audit.ballots);
    if (vote.has_majority() && std::any_of(vote.leading.begin(), vote.leading.end(), is_outvoted)) {
      doubtful.insert(audit.owner());
    }
  }
  for (int voters = 3; voters < std::min(kMostVoters, placement.nodes()); ++voters) {
    ask_another_node(
        audits, [&](const Audit& audit) { return doubtful.contains(audit.owner()); }, placement,
        ask);
  }
}

Ballot ballot_of(const Placement& placement, Rank owner, int distance, std::uint64_t value) {
  const Rank rank = placement.layout().recomputer_of(owner, distance);
  return {rank, placement.node_of(rank), value};
}

}  // namespace

Audit open_audit(const Placement& placement, Rank owner, std::uint64_t own, std::uint64_t next) {
  return {{ballot_of(placement, owner, 0, own), ballot_of(placement, owner, 1, next)}};
}

void ask_another_node(std::vector<Audit>& audits, FunctionRef<bool(const Audit&)> wanted,
                      const Placement& placement, AskNode ask) {
  std::vector<Audit*> open;
  std::vector<Rank> owners;
  for (Audit& audit : audits) {
    if (!wanted(audit)) continue;
    open.push_back(&audit);
    owners.push_back(audit.owner());
  }
  if (open.empty()) return;
  const auto distance = static_cast<int>(open.front()->ballots.size());
  const std::vector<std::uint64_t> results = ask(distance, owners);
  for (Audit* audit : open) {
    audit->ballots.push_back(
        ballot_of(placement, audit->owner(), distance, results[audit->owner()]));
  }
}

Blame blame_by_majority(std::vector<Audit> disputed, const Placement& placement, AskNode ask) {
  if (placement.nodes() < 3) return {{}, too_few_nodes(placement)};
  ask_another_node(
      disputed, [](const Audit& /*audit*/) { return true; }, placement, ask);
  widen_doubtful_votes(disputed, placement, ask);

  const std::vector<Rank> blamed = ranks_of(outvoted_in(disputed));
  if (blamed.empty())
    return {{}, "no majority: no result came from more than half the nodes asked"};
  std::vector<Rank> owners;
  for (const Audit& audit : disputed) {
    if (Vote(audit.ballots).has_majority()) owners.push_back(audit.owner());
  }
  return {blamed, fmt::format("outvoted on the work of {}", numbered("rank", owners))};
}

std::string too_few_nodes(const Placement& placement) {
  return fmt::format("a vote needs three nodes, and the job has {}", placement.nodes());
}

}  // namespace ringfault
