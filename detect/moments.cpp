#include "ringfault/detect/scoring/moments.hpp"

#include <fmt/core.h>

#include "ringfault/core/scenario/check_keys.hpp"
#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/detect/per_replica.hpp"
#include "ringfault/detect/sketch.hpp"

namespace ringfault {
namespace {

AdamLimits limits_of(const TrainingConfig& config, const std::string& origin) {
  const auto read = [&](const auto& rule) -> AdamLimits {
    if constexpr (requires { rule.moments; }) {
      // A penalty is added after clipping, and rows that sit out an update do not decay.
      bool clipped = config.layout.shape.tied;
      if constexpr (requires { rule.penalty; }) clipped = clipped && rule.penalty.strength == 0;
      if (config.optimizer.state_names().at(1) == "exp_avg_sq") {
        return {rule.moments.beta1, rule.moments.beta2, clipped ? config.optimizer.clip_norm : 0};
      }
    }
    throw InputError(fmt::format("{}: needs adam, adamw, amsgrad or nadam, and the optimizer is {}",
                                 origin, config.optimizer.name()));
  };
  return std::visit(read, config.optimizer.rule);
}

// Holds Adam's state to what its rule allows.
class MomentsCheck final : public Check {
 public:
  MomentsCheck(Trainer& trainer, double threshold, const std::string& origin)
      : trainer_(trainer),
        threshold_(threshold),
        limits_(limits_of(trainer.config(), origin)),
        sketchers_(trainer) {}

  std::optional<Inspection> inspect(Stage stage, Step /*step*/) override {
    if (stage != Stage::updated_weights) return std::nullopt;
    trainer_.gather(scores_, [&](Replica& replica, Rank rank) { return score_of(replica, rank); });
    return judge_moments(scores_, threshold_, [&] { return vote_on_state(trainer_); });
  }

 private:
  double score_of(Replica& replica, Rank rank) {
    const double mean_norm = replica.summarize(replica.states[1]).norm();
    return score_moments(limits_, replica.updates, mean_norm,
                         sketchers_.of(replica, rank)(replica.device(), replica.states[2]));
  }

  Trainer& trainer_;
  double threshold_;
  AdamLimits limits_;
  PerReplica<Sketcher> sketchers_;
  std::vector<double> scores_;
};

}  // namespace

CheckRecipe read_moments_check(const Table& settings) {
  const Limit limit = read_bound(settings);
  return {[limit, origin = settings.where("every")](Trainer& trainer) {
            return std::make_unique<MomentsCheck>(trainer, limit.threshold,
                                                  origin.substr(0, origin.rfind('.')));
          },
          limit};
}

}  // namespace ringfault
