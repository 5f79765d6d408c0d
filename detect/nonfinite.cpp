#include "ringfault/detect/scoring/nonfinite.hpp"

#include <algorithm>

#include "ringfault/detect/auditor.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/recompute.hpp"
#include "ringfault/detect/tensor_search.hpp"

namespace ringfault {
namespace {

// Counts NaN and Inf in each rank's gradient, before and after the all-reduce.
class NonfiniteCheck final : public Check {
 public:
  explicit NonfiniteCheck(Trainer& trainer) : trainer_(trainer) {}

  std::optional<Inspection> inspect(Stage stage, Step step) override {
    if (stage == Stage::updated_weights) return std::nullopt;
    const bool reduced = stage == Stage::reduced_gradient;
    NonfiniteCount count;
    for (Rank rank = 0; rank < trainer_.placement().ranks(); ++rank)
      count.add(rank,
                reduced ? trainer_.readings()[rank].gradient : trainer_.own_gradients()[rank]);
    Inspection inspection{count.score()};
    if (!reduced) found_before_reducing_ = count.score() > 0;
    if (count.score() > 0 && !(reduced && found_before_reducing_)) {
      inspection.finding = count.describe(nonfinite_tensors(), reduced);
      inspection.finding->blame =
          reduced ? count.blame_copies(trainer_.placement()) : blame_owners(step, count);
    }
    return inspection;
  }

 private:
  std::vector<std::string> nonfinite_tensors() {
    return find_tensors(
        trainer_,
        [](Replica& replica, const Parameter& parameter) {
          return finiteness(replica.summarize(parameter.in(replica.gradient)));
        },
        [](const auto& by_rank) { return std::ranges::max(by_rank) > 0; });
  }

  Blame blame_owners(Step step, const NonfiniteCount& count) {
    if (const auto blame = blame_if_replicas_differ(trainer_)) return *blame;
    return count.blame_owners(trainer_.placement(), ask_through(trainer_, step, finiteness));
  }

  Trainer& trainer_;
  bool found_before_reducing_ = false;
};

}  // namespace

CheckRecipe read_nonfinite_check(const Table& /*settings*/) {
  return {[](Trainer& trainer) { return std::make_unique<NonfiniteCheck>(trainer); }};
}

}  // namespace ringfault
