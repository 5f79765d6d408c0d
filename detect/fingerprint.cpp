#include <fmt/core.h>

#include <algorithm>

#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/detect/tensor_search.hpp"

namespace ringfault {
namespace {

bool differ(const std::vector<std::uint64_t>& values) {
  return std::adjacent_find(values.begin(), values.end(), std::not_equal_to()) != values.end();
}

// Compares the fingerprints of the replicas' weights after the update. The score is the number of
// replicas outside the largest group.
class FingerprintCheck final : public Check {
 public:
  explicit FingerprintCheck(Trainer& trainer)
      : trainer_(trainer), fingerprints_(trainer.placement().ranks()) {}

  std::optional<Inspection> inspect(Stage stage, Step /*step*/) override {
    if (stage != Stage::updated_weights) return std::nullopt;
    trainer_.gather(fingerprints_, [](Replica& replica, Rank /*rank*/) {
      return replica.fingerprint(replica.weights());
    });
    if (!differ(fingerprints_)) return Inspection{};

    const Vote vote = vote_among(trainer_.placement(), fingerprints_);
    const std::vector<std::string> tensors = find_tensors(
        trainer_,
        [](Replica& replica, const Parameter& parameter) {
          return replica.fingerprint(parameter.in(replica.weights()));
        },
        differ);
    return Inspection{
        static_cast<double>(vote.dissenting.size()),
        Finding{"mismatch", fmt::format("the replicas differ in {}", name_tensors(tensors)),
                tensors, blame_among_copies(vote)}};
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
