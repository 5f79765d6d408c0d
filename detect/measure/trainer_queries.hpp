#pragma once

#include "ringfault/detect/measure/measurer.hpp"

namespace ringfault {

// Answers a check's questions from a trainer's replicas.
class TrainerQueries final : public JobQueries, private Recomputer {
 public:
  TrainerQueries(Trainer& trainer, Measurer& measurer)
      : trainer_(trainer), measurer_(measurer), vote_(*this, trainer.placement().ranks()) {
    summaries_.reserve(trainer.placement().ranks());
  }

  const Placement& placement() const override { return trainer_.placement(); }
  ReplayVote* replay_vote() override { return &vote_; }
  std::vector<std::uint64_t> state_fingerprints() override { return trainer_.state_fingerprints(); }
  std::vector<std::string> nonfinite_tensors(bool reduced) override;
  std::vector<std::string> differing_weights() override;
  std::vector<std::string> differing_gradients() override;

 private:
  void read_own_digests(std::vector<GradientDigest>& digests) override;
  void compare_with_next_node(Step step, const std::vector<Rank>& owners,
                              std::vector<double>& distances) override;
  void share_sketches(const std::vector<Rank>& owners, std::vector<GradientDigest>& own,
                      std::vector<GradientDigest>& repeats) override;
  void recompute(Step step, int distance, const std::vector<Rank>& owners, bool sketched,
                 std::vector<GradientDigest>& digests) override;
  std::optional<Blame> compare_weights() override;
  std::vector<std::string> tensors_that_differ(const std::vector<Rank>& owners) override;
  bool has_cpu() const override { return trainer_.backend().exact(); }
  GradientDigest ask_cpu(Step step, Rank owner) override;

  std::vector<std::uint64_t> fingerprints_of(FunctionRef<Tensor(const Replica&)> tensor);
  std::vector<std::string> names_where(FunctionRef<bool(const Parameter&)> is_concerned) const;

  Trainer& trainer_;
  Measurer& measurer_;
  ReplayVote vote_;
  std::vector<Summary> summaries_;
};

}  // namespace ringfault
