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

void TrainerQueries::read_own_digests(std::vector<GradientDigest>& digests) {
  const Measurements& measured = measurer_.take(Stage::own_gradient, {Measurement::own_summary});
  for (Rank rank = 0; rank < placement().ranks(); ++rank)
    digests[rank] = digest_of(measured.own[rank]);
}

void TrainerQueries::compare_with_next_node(Step step, const std::vector<Rank>& owners,
                                            std::vector<double>& distances) {
  measurer_.take(Stage::own_gradient, {Measurement::own_sketch});
  measurer_.sketches().sketch_repeats(step, 1, owners);
  measurer_.sketches().measure_distances(owners, distances);
}

void TrainerQueries::share_sketches(const std::vector<Rank>& owners,
                                    std::vector<GradientDigest>& own,
                                    std::vector<GradientDigest>& repeats) {
  for (const Rank owner : owners) {
    own[owner] = {.sketch = measurer_.sketches().share_own(owner)};
    repeats[owner] = {.sketch = measurer_.sketches().share_repeat(owner)};
  }
}

void TrainerQueries::recompute(Step step, int distance, const std::vector<Rank>& owners,
                               bool sketched, std::vector<GradientDigest>& digests) {
  if (sketched) {
    measurer_.sketches().sketch_repeats(step, distance, owners);
    for (const Rank owner : owners)
      digests[owner] = {.sketch = measurer_.sketches().share_repeat(owner)};
    return;
  }
  const auto is_owner = [&](Rank rank) { return std::ranges::binary_search(owners, rank); };
  trainer_.recompute(step, distance, is_owner, summaries_);
  for (const Rank owner : owners) digests[owner] = digest_of(summaries_[owner]);
}

GradientDigest TrainerQueries::ask_cpu(Step step, Rank owner) {
  GradientDigest digest;
  trainer_.audit_on_cpu(step, owner, [&](Replica& cpu) {
    digest.fingerprint = cpu.fingerprint(cpu.audit_gradient);
    digest.sketch = Sketcher(cpu, trainer_.config())(cpu.device(), cpu.audit_gradient);
  });
  const Gpu holder = placement().gpus()[owner];
  trainer_.transport().broadcast(std::as_writable_bytes(std::span(&digest.fingerprint, 1)), holder);
  trainer_.transport().broadcast_list(digest.sketch.segments, holder);
  return digest;
}

}  // namespace ringfault
