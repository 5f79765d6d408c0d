#include "ringfault/detect/auditor.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/copies.hpp"

namespace ringfault {

std::optional<Blame> blame_if_replicas_differ(Trainer& trainer) {
  std::vector<std::uint64_t> fingerprints;
  trainer.gather(fingerprints, [](Replica& replica, Rank /*rank*/) {
    return replica.fingerprint(replica.weights());
  });
  const Vote vote = vote_among(trainer.placement(), fingerprints);
  if (vote.unanimous()) return std::nullopt;
  Blame blame = blame_among_copies(vote);
  blame.reason.insert(0, "the weights differ; ");
  return blame;
}

Auditor::Options Auditor::Options::read(const Table& settings, Options usual) {
  return {settings.number("tolerance", usual.tolerance, {0, 1}),
          settings.choice("third_opinion", usual.ask_cpu ? "cpu" : "none", {"none", "cpu"}) == 1};
}

Auditor::Auditor(Trainer& trainer, Options options)
    : trainer_(trainer),
      options_(options),
      sketchers_(trainer),
      own_(trainer.placement().ranks()),
      repeats_(own_.size()),
      summaries_(own_.size()),
      heard_(own_.size()) {}

void Auditor::hear_owners() {
  for (auto& opinions : heard_) opinions.clear();
  if (options_.tolerance == 0) {
    const std::vector<Summary>& gradients = trainer_.own_gradients();
    for (std::size_t rank = 0; rank < own_.size(); ++rank)
      own_[rank].fingerprint = gradients[rank].fingerprint;
    return;
  }
  trainer_.gather(own_, [&](Replica& replica, Rank rank) {
    return Opinion{0, sketchers_.of(replica, rank)(replica.device(), replica.gradient)};
  });
}

void Auditor::hear_auditors(Step step, int distance, const std::vector<Rank>& owners) {
  const auto is_owner = [&](Rank rank) { return std::ranges::binary_search(owners, rank); };
  if (options_.tolerance == 0) {
    trainer_.recompute(step, distance, is_owner, summaries_);
    for (const Rank owner : owners) repeats_[owner].fingerprint = summaries_[owner].fingerprint;
    return;
  }
  trainer_.gather(sketches_, [&](Replica& replica, Rank auditor) {
    const Rank owner = trainer_.placement().along_ring(auditor, -distance);
    if (!is_owner(owner)) return Sketch();
    trainer_.audit(step, owner, auditor);
    return sketchers_.of(replica, auditor)(replica.device(), replica.audit_gradient);
  });
  for (const Rank owner : owners)
    repeats_[owner].sketch = sketches_[trainer_.placement().along_ring(owner, distance)];
}

std::uint64_t Auditor::ballot_for(Rank owner, const Opinion& opinion) {
  if (options_.tolerance == 0) return opinion.fingerprint;
  std::vector<Sketch>& heard = heard_[owner];
  for (std::size_t i = 0; i < heard.size(); ++i) {
    if (heard[i].distance_to(opinion.sketch) <= options_.tolerance) return i;
  }
  heard.push_back(opinion.sketch);
  return heard.size() - 1;
}

Auditor::Outcome Auditor::audit(Step step, const std::vector<Rank>& owners) {
  const Placement& placement = trainer_.placement();
  hear_owners();
  hear_auditors(step, 1, owners);
  // A single node repeats its own work, and a GPU that always errs alike agrees with itself.
  const bool all_to_cpu = placement.nodes() == 1 && options_.ask_cpu && trainer_.backend().exact();
  Outcome outcome;
  std::vector<Audit> audits;
  for (const Rank owner : owners) {
    const std::uint64_t own = ballot_for(owner, own_[owner]);
    const std::uint64_t next = ballot_for(owner, repeats_[owner]);
    outcome.score = std::max(outcome.score, own_[owner].sketch.distance_to(repeats_[owner].sketch));
    if (own != next) outcome.disputed.push_back(owner);
    if (own != next || all_to_cpu) audits.push_back(open_audit(placement, owner, own, next));
  }
  if (!audits.empty()) outcome.blame = settle(step, std::move(audits));
  if (all_to_cpu && !outcome.blame.ranks.empty()) outcome.disputed = outcome.blame.ranks;
  if (options_.tolerance == 0) outcome.score = static_cast<double>(outcome.disputed.size());
  // Only the CPU disagreed, by more than the tolerance.
  if (!outcome.disputed.empty() && outcome.score <= options_.tolerance) outcome.score = 1;
  return outcome;
}

Blame Auditor::settle(Step step, std::vector<Audit> disputed) {
  const Placement& placement = trainer_.placement();
  if (const auto blame = blame_if_replicas_differ(trainer_)) return *blame;
  if (placement.nodes() < 3 && options_.ask_cpu && trainer_.backend().exact())
    return settle_on_cpu(step, disputed);
  const auto ask = [&](int distance, const std::vector<Rank>& owners) {
    hear_auditors(step, distance, owners);
    std::vector<std::uint64_t> values(repeats_.size());
    for (const Rank owner : owners) values[owner] = ballot_for(owner, repeats_[owner]);
    return values;
  };
  return blame_by_majority(std::move(disputed), placement, ask);
}

Auditor::Opinion Auditor::ask_cpu(Step step, Rank owner) {
  Opinion opinion;
  trainer_.audit_on_cpu(step, owner, [&](Replica& cpu) {
    opinion.fingerprint = cpu.fingerprint(cpu.audit_gradient);
    opinion.sketch = Sketcher(cpu, trainer_.plan())(cpu.device(), cpu.audit_gradient);
  });
  trainer_.transport().broadcast(std::as_writable_bytes(std::span(&opinion, 1)),
                                 trainer_.placement().gpus()[owner]);
  return opinion;
}

Blame Auditor::settle_on_cpu(Step step, std::vector<Audit>& audits) {
  std::vector<Ballot> wrong;
  for (const Audit& audit : audits) {
    const std::uint64_t right = ballot_for(audit.owner(), ask_cpu(step, audit.owner()));
    const auto differs = [&](const Ballot& ballot) { return ballot.value != right; };
    // If two nodes and the CPU all differ, the work does not repeat, and that is nobody's fault.
    if (trainer_.placement().nodes() > 1 && std::ranges::all_of(audit.ballots, differs)) continue;
    std::ranges::copy_if(audit.ballots, std::back_inserter(wrong), differs);
  }
  if (wrong.empty()) return {{}, "the CPU agrees with neither node"};
  return {ranks_of(wrong), "the CPU's exact path gives another gradient"};
}

Finding Auditor::confirm(Step step, const std::vector<Rank>& suspects, std::string kind,
                         std::string evidence) {
  Outcome outcome = audit(step, suspects);
  Finding finding{
      std::move(kind), std::move(evidence), {}, std::move(outcome.blame), outcome.disputed.empty()};
  if (finding.cleared)
    finding.blame = {{}, "a replay gives the same, so it is the data's or the model's"};
  return finding;
}

}  // namespace ringfault
