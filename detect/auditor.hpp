#pragma once

#include <optional>

#include "ringfault/detect/check.hpp"
#include "ringfault/detect/per_replica.hpp"
#include "ringfault/detect/scoring/audit.hpp"
#include "ringfault/detect/scoring/replay_vote.hpp"
#include "ringfault/detect/sketch.hpp"

namespace ringfault {

// See blame_if_weights_differ.
std::optional<Blame> blame_if_replicas_differ(Trainer& trainer);

// A trainer's replicas, at Stage::own_gradient.
class ReplicaRecomputer : public Recomputer {
 public:
  ReplicaRecomputer(Trainer& trainer, bool sketched)
      : trainer_(trainer), sketched_(sketched), sketchers_(trainer) {
    summaries_.reserve(trainer.placement().ranks());
  }

  const Placement& placement() const override { return trainer_.placement(); }
  void read_own_digests(std::vector<GradientDigest>& digests) override;
  void recompute(Step step, int distance, const std::vector<Rank>& owners,
                 std::vector<GradientDigest>& digests) override;
  std::optional<Blame> compare_weights() override { return blame_if_replicas_differ(trainer_); }
  std::vector<std::string> tensors_that_differ(const std::vector<Rank>& owners) override;
  bool has_cpu() const override { return trainer_.backend().exact(); }
  GradientDigest ask_cpu(Step step, Rank owner) override;

 private:
  Trainer& trainer_;
  bool sketched_;
  PerReplica<Sketcher> sketchers_;
  std::vector<Summary> summaries_;
  std::vector<Sketch> sketches_;
};

// Has a trainer's micro-batches computed again.
class Auditor final : private ReplicaRecomputer, public ReplayVote {
 public:
  using Options = AuditOptions;
  static constexpr Options kConfirming = kConfirmingAudit;

  Auditor(Trainer& trainer, Options options)
      : ReplicaRecomputer(trainer, options.tolerance > 0),
        ReplayVote(*this, options, trainer.placement().ranks()) {}
};

}  // namespace ringfault
