#include "ringfault/detect/auditor.hpp"

#include <algorithm>

#include "ringfault/detect/copies.hpp"

namespace ringfault {

std::optional<Blame> blame_if_replicas_differ(Trainer& trainer) {
  std::vector<std::uint64_t> fingerprints;
  trainer.gather(fingerprints, [](Replica& replica, Rank /*rank*/) {
    return replica.fingerprint(replica.weights());
  });
  return blame_if_weights_differ(trainer.placement(), fingerprints);
}

void ReplicaRecomputer::read_own_digests(std::vector<GradientDigest>& digests) {
  if (!sketched_) {
    const std::vector<Summary>& gradients = trainer_.own_gradients();
    for (std::size_t rank = 0; rank < digests.size(); ++rank)
      digests[rank].fingerprint = gradients[rank].fingerprint;
    return;
  }
  trainer_.gather(digests, [&](Replica& replica, Rank rank) {
    return GradientDigest{0, sketchers_.of(replica, rank)(replica.device(), replica.gradient)};
  });
}

void ReplicaRecomputer::recompute(Step step, int distance, const std::vector<Rank>& owners,
                                  std::vector<GradientDigest>& digests) {
  const auto is_owner = [&](Rank rank) { return std::ranges::binary_search(owners, rank); };
  if (!sketched_) {
    trainer_.recompute(step, distance, is_owner, summaries_);
    for (const Rank owner : owners) digests[owner].fingerprint = summaries_[owner].fingerprint;
    return;
  }
  trainer_.gather(sketches_, [&](Replica& replica, Rank auditor) {
    const Rank owner = trainer_.placement().along_ring(auditor, -distance);
    if (!is_owner(owner)) return Sketch();
    trainer_.audit(step, owner, auditor);
    return sketchers_.of(replica, auditor)(replica.device(), replica.audit_gradient);
  });
  for (const Rank owner : owners)
    digests[owner].sketch = sketches_[trainer_.placement().along_ring(owner, distance)];
}

std::vector<std::string> ReplicaRecomputer::tensors_that_differ(const std::vector<Rank>& owners) {
  struct Fingerprints {
    std::uint64_t own, audit;
  };
  std::vector<std::string> names;
  std::vector<Fingerprints> by_rank;
  for (const Parameter& parameter : trainer_.config().layout.parameters) {
    trainer_.gather(by_rank, [&](Replica& replica, Rank /*rank*/) {
      return Fingerprints{replica.fingerprint(parameter.in(replica.gradient)),
                          replica.fingerprint(parameter.in(replica.audit_gradient))};
    });
    const auto differs = [&](Rank owner) {
      return by_rank[owner].own != by_rank[placement().along_ring(owner, 1)].audit;
    };
    if (std::ranges::any_of(owners, differs)) names.push_back(parameter.name);
  }
  return names;
}

GradientDigest ReplicaRecomputer::ask_cpu(Step step, Rank owner) {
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
