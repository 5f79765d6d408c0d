#pragma once

#include <optional>

#include "ringfault/detect/check.hpp"
#include "ringfault/detect/per_replica.hpp"
#include "ringfault/detect/scoring/audit.hpp"
#include "ringfault/detect/scoring/jury.hpp"
#include "ringfault/detect/sketch.hpp"

namespace ringfault {

// See blame_if_weights_differ.
std::optional<Blame> blame_if_replicas_differ(Trainer& trainer);

// A trainer's replicas, at Stage::own_gradient.
class ReplicaWitnesses : public Witnesses {
 public:
  ReplicaWitnesses(Trainer& trainer, bool sketched)
      : trainer_(trainer), sketched_(sketched), sketchers_(trainer) {
    summaries_.reserve(trainer.placement().ranks());
  }

  const Placement& placement() const override { return trainer_.placement(); }
  void hear_owners(std::vector<Opinion>& opinions) override;
  void hear_auditors(Step step, int distance, const std::vector<Rank>& owners,
                     std::vector<Opinion>& opinions) override;
  std::optional<Blame> compare_weights() override { return blame_if_replicas_differ(trainer_); }
  std::vector<std::string> tensors_that_differ(const std::vector<Rank>& owners) override;
  bool has_cpu() const override { return trainer_.backend().exact(); }
  Opinion ask_cpu(Step step, Rank owner) override;

 private:
  Trainer& trainer_;
  bool sketched_;
  PerReplica<Sketcher> sketchers_;
  std::vector<Summary> summaries_;
  std::vector<Sketch> sketches_;
};

// Has a trainer's micro-batches computed again.
class Auditor final : private ReplicaWitnesses, public Jury {
 public:
  using Options = AuditOptions;
  static constexpr Options kConfirming = kConfirmingAudit;

  Auditor(Trainer& trainer, Options options)
      : ReplicaWitnesses(trainer, options.tolerance > 0),
        Jury(*this, options, trainer.placement().ranks()) {}
};

}  // namespace ringfault
