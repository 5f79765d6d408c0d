#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/detect/tensor_search.hpp"

namespace ringfault {
namespace {

// Compares the fingerprints of the replicas' weights after the update.
class FingerprintCheck final : public Check {
 public:
  explicit FingerprintCheck(Trainer& trainer)
      : trainer_(trainer), fingerprints_(trainer.placement().ranks()) {}

  std::optional<Inspection> inspect(Stage stage, Step /*step*/) override {
    if (stage != Stage::updated_weights) return std::nullopt;
    trainer_.gather(fingerprints_, [](Replica& replica, Rank /*rank*/) {
      return replica.fingerprint(replica.weights());
    });
    Inspection inspection = judge_fingerprints(trainer_.placement(), fingerprints_, [&] {
      return differing_tensors([](const Replica& replica) { return replica.weights(); });
    });
    if (inspection.finding) point_to_the_source(*inspection.finding);
    return inspection;
  }

 private:
  std::vector<std::string> differing_tensors(Tensor (*flat)(const Replica&)) {
    return find_tensors(
        trainer_,
        [&](Replica& replica, const Parameter& parameter) {
          return replica.fingerprint(parameter.in(flat(replica)));
        },
        differ);
  }

  // Through the clipping norm, one tensor's wrong gradient sets all of a replica's tensors apart.
  void point_to_the_source(Finding& finding) {
    if (vote_on_reduced(trainer_).unanimous()) return;
    const std::vector<std::string> sources =
        differing_tensors([](const Replica& replica) { return replica.gradient; });
    if (sources.size() < finding.tensors.size())
      finding.evidence += ", and their reduced gradients only in " + name_tensors(sources);
  }

  Trainer& trainer_;
  std::vector<std::uint64_t> fingerprints_;
};

}  // namespace

CheckRecipe read_fingerprint_check(const Table& /*settings*/) {
  return {[](Trainer& trainer) { return std::make_unique<FingerprintCheck>(trainer); }};
}

}  // namespace ringfault
