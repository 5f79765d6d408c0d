#include <fmt/core.h>

#include "ringfault/detect/measure/probe.hpp"
#include "ringfault/detect/measure/sketcher.hpp"
#include "ringfault/detect/per_replica.hpp"

namespace ringfault {
namespace {

AdamLimits limits_of(const TrainingConfig& config, const std::string& origin) {
  const auto read = [&](const auto& rule) -> AdamLimits {
    if constexpr (requires { rule.moments; }) {
      // A penalty is added after clipping, and rows that sit out an update do not decay.
      bool clipped = config.shape.tied;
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

class MomentsProbe final : public Probe {
 public:
  MomentsProbe(Trainer& trainer, const CheckSettings& check)
      : trainer_(trainer),
        limits_(limits_of(trainer.config(), check.origin)),
        sketchers_(trainer) {}

  void take(Step /*step*/, Measurements& measured) override {
    trainer_.gather(measured.moment_bounds, [&](Replica& replica, Rank rank) {
      const double mean_norm = replica.summarize(replica.states[1]).norm();
      return score_moments(
          limits_, replica.updates, mean_norm,
          sketchers_.of(replica, rank)(replica.device(), replica.states[2], Sketch::Signs::none));
    });
  }

 private:
  Trainer& trainer_;
  AdamLimits limits_;
  PerReplica<Sketcher> sketchers_;
};

}  // namespace

std::unique_ptr<Probe> make_moments_probe(Trainer& trainer, const CheckSettings& check) {
  return std::make_unique<MomentsProbe>(trainer, check);
}

}  // namespace ringfault
