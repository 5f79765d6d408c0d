#include "ringfault/detect/vote/replay_vote.hpp"

#include <algorithm>
#include <numeric>

namespace ringfault {

AuditOptions AuditOptions::read(const Table& table, AuditOptions usual) {
  return {table.number("tolerance", usual.tolerance, {0, 1}),
          table.choice("third_opinion", usual.ask_cpu ? "cpu" : "none", {"none", "cpu"}) == 1};
}

ReplayVote::ReplayVote(Recomputer& recomputer, int ranks)
    : recomputer_(recomputer),
      everyone_(ranks),
      suspects_(ranks),
      distances_(ranks),
      own_(ranks),
      repeats_(ranks),
      distinct_(ranks) {
  std::iota(everyone_.begin(), everyone_.end(), 0);
}

std::uint64_t ReplayVote::ballot_for(Rank owner, const GradientDigest& digest) {
  if (options_.tolerance == 0) return digest.fingerprint;
  std::vector<Sketch>& distinct = distinct_[owner];
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    if (distinct[i].distance_to(digest.sketch) <= options_.tolerance) return i;
  }
  distinct.push_back(digest.sketch);
  return distinct.size() - 1;
}

double ReplayVote::compare_sketches(Step step, std::vector<Rank>& suspects, bool all_need_a_vote) {
  recomputer_.compare_with_next_node(step, suspects, distances_);
  double largest = 0;
  for (const Rank owner : suspects) largest = std::max(largest, distances_[owner]);
  if (!all_need_a_vote)
    std::erase_if(suspects, [&](Rank owner) { return distances_[owner] <= options_.tolerance; });
  if (!suspects.empty()) recomputer_.share_sketches(suspects, own_, repeats_);
  return largest;
}

ReplayVote::Outcome ReplayVote::audit(Step step, const std::vector<Rank>& owners,
                                      AuditOptions options) {
  options_ = options;
  const Placement& placement = recomputer_.placement();
  for (auto& digests : distinct_) digests.clear();
  // A single node repeats its own work, and a GPU that always errs alike agrees with itself.
  const bool all_to_cpu = placement.nodes() == 1 && options_.ask_cpu && recomputer_.has_cpu();
  Outcome outcome;
  suspects_ = owners;
  if (options_.tolerance > 0) {
    outcome.score = compare_sketches(step, suspects_, all_to_cpu);
  } else {
    recomputer_.read_own_digests(own_);
    recomputer_.recompute(step, 1, owners, /*sketched=*/false, repeats_);
  }
  std::vector<Audit> audits;
  for (const Rank owner : suspects_) {
    const std::uint64_t own = ballot_for(owner, own_[owner]);
    const std::uint64_t next = ballot_for(owner, repeats_[owner]);
    if (own != next) outcome.disputed.push_back(owner);
    if (own != next || all_to_cpu) audits.push_back(open_audit(placement, owner, own, next));
  }
  if (!outcome.disputed.empty() && options_.tolerance == 0)
    outcome.tensors = recomputer_.tensors_that_differ(outcome.disputed);
  if (!audits.empty()) outcome.blame = settle(step, std::move(audits));
  if (all_to_cpu && !outcome.blame.ranks.empty()) outcome.disputed = outcome.blame.ranks;
  if (options_.tolerance == 0) outcome.score = static_cast<double>(outcome.disputed.size());
  // Only the CPU disagreed, by more than the tolerance.
  if (!outcome.disputed.empty() && outcome.score <= options_.tolerance) outcome.score = 1;
  return outcome;
}

Blame ReplayVote::settle(Step step, std::vector<Audit> disputed) {
  const Placement& placement = recomputer_.placement();
  if (const auto blame = recomputer_.compare_weights()) return *blame;
  if (placement.nodes() < 3 && options_.ask_cpu && recomputer_.has_cpu())
    return settle_on_cpu(step, disputed);
  const auto ask = [&](int distance, const std::vector<Rank>& owners) {
    recomputer_.recompute(step, distance, owners, options_.tolerance > 0, repeats_);
    std::vector<std::uint64_t> values(repeats_.size());
    for (const Rank owner : owners) values[owner] = ballot_for(owner, repeats_[owner]);
    return values;
  };
  return blame_by_majority(std::move(disputed), placement, ask);
}

Blame ReplayVote::settle_on_cpu(Step step, std::vector<Audit>& audits) {
  std::vector<Ballot> wrong;
  for (const Audit& audit : audits) {
    const std::uint64_t right = ballot_for(audit.owner(), recomputer_.ask_cpu(step, audit.owner()));
    const auto differs = [&](const Ballot& ballot) { return ballot.value != right; };
    // If two nodes and the CPU all differ, the work does not repeat, and that is nobody's fault.
    if (recomputer_.placement().nodes() > 1 && std::ranges::all_of(audit.ballots, differs))
      continue;
    std::ranges::copy_if(audit.ballots, std::back_inserter(wrong), differs);
  }
  if (wrong.empty()) return {{}, "the CPU agrees with neither node"};
  return {ranks_of(wrong), "the CPU's exact path gives another gradient"};
}

}  // namespace ringfault
