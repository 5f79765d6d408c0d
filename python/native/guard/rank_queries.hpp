#pragma once

#include "ringfault/detect/catalog/check_definition.hpp"
#include "ringfault/python/native/guard/bindings.hpp"

namespace ringfault::python {

// Answers a check's questions from the ranks of a PyTorch job, through checks.queries.Queries.
class RankQueries final : public JobQueries, private Recomputer {
 public:
  RankQueries(const Placement& placement, nb::handle job)
      : placement_(placement), job_(job), recomputer_(job.attr("recomputer")) {}

  const Placement& placement() const override { return placement_; }
  ReplayVote* replay_vote() override {
    if (recomputer_.is_none()) return nullptr;
    if (!vote_) vote_.emplace(static_cast<Recomputer&>(*this), placement_.ranks());
    return &*vote_;
  }
  std::vector<std::uint64_t> state_fingerprints() override {
    return nb::cast<std::vector<std::uint64_t>>(job_.attr("state_fingerprints")());
  }
  std::vector<std::string> nonfinite_tensors(bool reduced) override {
    return nb::cast<std::vector<std::string>>(job_.attr("nonfinite_tensors")(reduced));
  }
  std::vector<std::string> differing_weights() override {
    return nb::cast<std::vector<std::string>>(job_.attr("differing_weights")());
  }

 private:
  // The ranks always sketch what they recompute.
  static GradientDigest digest_of(const nb::object& totals) {
    return {nb::cast<std::uint64_t>(totals.attr("fingerprint")),
            nb::cast<nb::list>(totals.attr("nonfinite")).empty(),
            sketch_from(nb::cast<nb::bytes>(totals.attr("sketch")))};
  }

  void read_own_digests(std::vector<GradientDigest>& digests) override {
    const nb::object totals = recomputer_.attr("own")();
    for (Rank rank = 0; rank < placement_.ranks(); ++rank) digests[rank] = digest_of(totals[rank]);
  }

  void compare_with_next_node(Step /*step*/, const std::vector<Rank>& owners,
                              std::vector<double>& distances) override {
    distances = nb::cast<std::vector<double>>(recomputer_.attr("distances")(owners));
  }

  void share_sketches(const std::vector<Rank>& owners, std::vector<GradientDigest>& own,
                      std::vector<GradientDigest>& repeats) override {
    recomputer_.attr("share_sketches")(owners);
    read_own_digests(own);
    recompute(0, 1, owners, true, repeats);
  }

  void recompute(Step /*step*/, int distance, const std::vector<Rank>& owners, bool /*sketched*/,
                 std::vector<GradientDigest>& digests) override {
    const nb::object totals = recomputer_.attr("ask")(distance, owners);
    for (const Rank owner : owners) digests[owner] = digest_of(totals[owner]);
  }

  std::optional<Blame> compare_weights() override {
    return blame_if_weights_differ(
        placement_, nb::cast<std::vector<std::uint64_t>>(recomputer_.attr("weights")()));
  }

  const Placement& placement_;
  nb::handle job_;
  nb::object recomputer_;
  std::optional<ReplayVote> vote_;
};

}  // namespace ringfault::python
