#pragma once

#include "ringfault/detect/scoring/copies.hpp"
#include "ringfault/detect/scoring/replay_vote.hpp"
#include "ringfault/python/native/guard/bindings.hpp"

namespace ringfault::python {

// The ranks of a PyTorch job, through a Python object with own(), ask(distance, owners) and
// weights(). Each gives a list by rank; the first two of survey totals.
class RankRecomputer final : public Recomputer {
 public:
  RankRecomputer(const Placement& placement, nb::handle ranks)
      : placement_(placement), ranks_(ranks) {}

  const Placement& placement() const override { return placement_; }

  void read_own_digests(std::vector<GradientDigest>& digests) override {
    const nb::object totals = ranks_.attr("own")();
    for (Rank rank = 0; rank < placement_.ranks(); ++rank) digests[rank] = digest_of(totals[rank]);
  }

  void recompute(Step /*step*/, int distance, const std::vector<Rank>& owners,
                 std::vector<GradientDigest>& digests) override {
    const nb::object totals = ranks_.attr("ask")(distance, owners);
    for (const Rank owner : owners) digests[owner] = digest_of(totals[owner]);
  }

  std::optional<Blame> compare_weights() override {
    return blame_if_weights_differ(placement_,
                                   nb::cast<std::vector<std::uint64_t>>(ranks_.attr("weights")()));
  }

 private:
  static GradientDigest digest_of(const nb::object& totals) {
    return {nb::cast<std::uint64_t>(totals.attr("fingerprint")),
            sketch_from(nb::cast<nb::bytes>(totals.attr("sketch")))};
  }

  const Placement& placement_;
  nb::handle ranks_;
};

}  // namespace ringfault::python
