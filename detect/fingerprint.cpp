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
    return judge_fingerprints(trainer_.placement(), fingerprints_, [&] {
      return find_tensors(
          trainer_,
          [](Replica& replica, const Parameter& parameter) {
            return replica.fingerprint(parameter.in(replica.weights()));
          },
          differ);
    });
  }

 private:
  Trainer& trainer_;
  std::vector<std::uint64_t> fingerprints_;
};

}  // namespace

CheckRecipe read_fingerprint_check(const Table& /*settings*/) {
  return {[](Trainer& trainer) { return std::make_unique<FingerprintCheck>(trainer); }};
}

}  // namespace ringfault
