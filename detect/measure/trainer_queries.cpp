#include "ringfault/detect/measure/trainer_queries.hpp"

#include <algorithm>

#include "ringfault/detect/copies.hpp"

namespace ringfault {
namespace {

GradientDigest digest_of(const Summary& gradient) {
  return {gradient.fingerprint, gradient.nonfinite() == 0};
}

}  // namespace

std::vector<std::uint64_t> TrainerQueries::fingerprints_of(
    FunctionRef<Tensor(const Replica&)> tensor) {
  std::vector<std::uint64_t> by_rank;
  trainer_.gather(by_rank, [&](Replica& replica, Rank /*rank*/) {
    return replica.fingerprint(tensor(replica));
  });
  return by_rank;
}

std::vector<std::string> TrainerQueries::names_where(
    FunctionRef<bool(const Parameter&)> is_concerned) const {
  std::vector<std::string> names;
  for (const Parameter& parameter : trainer_.config().layout.parameters) {
    if (is_concerned(parameter)) names.push_back(parameter.name);
  }
  return names;
}

// The all-reduce works in place, so one buffer holds the own gradient and then the reduced one.
std::vector<std::string> TrainerQueries::nonfinite_tensors(bool /*reduced*/) {
  return names_where([&](const Parameter& parameter) {
    std::vector<std::int64_t> counts;
    trainer_.gather(counts, [&](Replica& replica, Rank /*rank*/) {
      return replica.summarize(parameter.in(replica.gradient)).nonfinite();
    });
    return std::ranges::max(counts) > 0;
  });
}

std::vector<std::string> TrainerQueries::differing_weights() {
  return names_where([&](const Parameter& parameter) {
    const auto weights = [&](const Replica& replica) { return parameter.in(replica.weights()); };
    return copies_differ(placement(), fingerprints_of(weights));
  });
}

std::vector<std::string> TrainerQueries::differing_gradients() {
  if (vote_on_reduced(trainer_).unanimous()) return {};
  return names_where([&](const Parameter& parameter) {
    const auto gradient = [&](const Replica& replica) { return parameter.in(replica.gradient); };
    return copies_differ(placement(), fingerprints_of(gradient));
  });
}

std::vector<std::string> TrainerQueries::tensors_that_differ(const std::vector<Rank>& owners) {
  return names_where([&](const Parameter& parameter) {
    const auto own =
        fingerprints_of([&](const Replica& replica) { return parameter.in(replica.gradient); });
    const auto audits = fingerprints_of(
        [&](const Replica& replica) { return parameter.in(replica.audit_gradient); });
    return std::ranges::any_of(owners, [&](Rank owner) {
      return own[owner] != audits[placement().layout().recomputer_of(owner, 1)];
    });
  });
}

std::optional<Blame> TrainerQueries::compare_weights() {
  return blame_if_weights_differ(
      placement(), fingerprints_of([](const Replica& replica) { return replica.weights(); }));
}

void TrainerQueries::read_own_digests(bool sketched, std::vector<GradientDigest>& digests) {
  const Measurements& measured = measurer_.take(
      Stage::own_gradient, {sketched ? Measurement::own_sketch : Measurement::own_summary});
  for (Rank rank = 0; rank < placement().ranks(); ++rank)
    digests[rank] = sketched ? GradientDigest{.sketch = measured.own_sketches[rank]}
                             : digest_of(measured.own[rank]);
}

void TrainerQueries::recompute(Step step, int distance, const std::vector<Rank>& owners,
                               bool sketched, std::vector<GradientDigest>& digests) {
  const auto is_owner = [&](Rank rank) { return std::ranges::binary_search(owners, rank); };
  if (!sketched) {
    trainer_.recompute(step, distance, is_owner, summaries_);
    for (const Rank owner : owners) digests[owner] = digest_of(summaries_[owner]);
    return;
  }
  const ParallelLayout layout = placement().layout();
  trainer_.gather(sketches_, [&](Replica& replica, Rank auditor) {
    const Rank owner = layout.recomputer_of(auditor, -distance);
    if (!is_owner(owner)) return Sketch();
    trainer_.audit(step, owner, auditor);
    return measurer_.sketch(replica, auditor, replica.audit_gradient);
  });
  for (const Rank owner : owners)
    digests[owner] = {.sketch = sketches_[layout.recomputer_of(owner, distance)]};
}

GradientDigest TrainerQueries::ask_cpu(Step step, Rank owner) {
  GradientDigest digest;
  trainer_.audit_on_cpu(step, owner, [&](Replica& cpu) {
    digest.fingerprint = cpu.fingerprint(cpu.audit_gradient);
    digest.sketch = Sketcher(cpu, trainer_.config())(cpu.device(), cpu.audit_gradient);
  });
  trainer_.transport().broadcast(std::as_writable_bytes(std::span(&digest, 1)),
                                 trainer_.placement().gpus()[owner]);
  return digest;
}

}  // namespace ringfault
