#include "ringfault/detect/scoring/reduce.hpp"

#include "ringfault/core/scenario/check_keys.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/detect/per_replica.hpp"
#include "ringfault/detect/sketch.hpp"

namespace ringfault {
namespace {

// Sketches each rank's gradient before and after the all-reduce.
class ReduceCheck final : public Check {
 public:
  ReduceCheck(Trainer& trainer, double threshold)
      : trainer_(trainer), threshold_(threshold), sketchers_(trainer) {}

  std::optional<Inspection> inspect(Stage stage, Step /*step*/) override {
    if (stage == Stage::updated_weights) return std::nullopt;
    trainer_.gather(stage == Stage::own_gradient ? own_ : reduced_,
                    [&](Replica& replica, Rank rank) {
                      return sketchers_.of(replica, rank)(replica.device(), replica.gradient);
                    });
    if (stage == Stage::own_gradient) return std::nullopt;
    return judge_reduce(own_, reduced_, threshold_, [&] { return vote_on_reduced(trainer_); });
  }

 private:
  Trainer& trainer_;
  double threshold_;
  PerReplica<Sketcher> sketchers_;
  std::vector<Sketch> own_, reduced_;
};

}  // namespace

CheckRecipe read_reduce_check(const Table& settings) {
  const Limit limit = read_bound(settings);
  return {
      [limit](Trainer& trainer) { return std::make_unique<ReduceCheck>(trainer, limit.threshold); },
      limit};
}

}  // namespace ringfault
