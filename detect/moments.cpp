#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/detect/history.hpp"
#include "ringfault/detect/per_replica.hpp"
#include "ringfault/detect/sketch.hpp"

namespace ringfault {
namespace {

// Rounding over all the steps that a moment remembers stays well inside this.
constexpr double kMomentSlack = 1.01;

struct AdamLimits {
  double beta1, beta2;
  // Of the gradient that the moments see, or 0 if there is none.
  double largest_norm;
};

AdamLimits limits_of(const TrainingPlan& plan, const std::string& origin) {
  const auto read = [&](const auto& rule) -> AdamLimits {
    if constexpr (requires { rule.moments; }) {
      // A penalty is added after clipping, and rows that sit out an update do not decay.
      bool clipped = plan.layout.shape.tied;
      if constexpr (requires { rule.penalty; }) clipped = clipped && rule.penalty.strength == 0;
      if (plan.optimizer.state_names().at(1) == "exp_avg_sq") {
        return {rule.moments.beta1, rule.moments.beta2, clipped ? plan.optimizer.clip_norm : 0};
      }
    }
    throw InputError(fmt::format("{}: needs adam, adamw, amsgrad or nadam, and the optimizer is {}",
                                 origin, plan.optimizer.name()));
  };
  return std::visit(read, plan.optimizer.rule);
}

// Holds Adam's state to what its rule allows. The score is the largest share of a bound.
class MomentsCheck final : public Check {
 public:
  MomentsCheck(Trainer& trainer, double threshold, const std::string& origin)
      : trainer_(trainer),
        threshold_(threshold),
        limits_(limits_of(trainer.plan(), origin)),
        sketchers_(trainer) {}

  std::optional<Inspection> inspect(Stage stage, Step /*step*/) override {
    if (stage != Stage::updated_weights) return std::nullopt;
    trainer_.gather(scores_, [&](Replica& replica, Rank rank) { return score_of(replica, rank); });
    const auto worst = std::ranges::max_element(scores_);
    if (*worst <= threshold_) return Inspection{*worst};
    const Vote vote = vote_on_state(trainer_);
    return Inspection{
        *worst, Finding{"bound",
                        fmt::format("Adam's moments on rank {} are {:.3g} times what they can be",
                                    worst - scores_.begin(), *worst),
                        {},
                        vote.unanimous() ? Blame{{}, "every replica has the same state"}
                                         : blame_among_copies(vote)}};
  }

 private:
  double score_of(Replica& replica, Rank rank) {
    const auto [beta1, beta2, largest_norm] = limits_;
    const double mean_norm = replica.summarize(replica.states[1]).norm();
    const Sketch squares = sketchers_.of(replica, rank)(replica.device(), replica.states[2]);
    double sum = 0;
    for (int i = 0; i < Sketch::kSegments; ++i) {
      // The two are the same additions unless a mean square is negative.
      if (squares.sums[i] != squares.magnitudes[i]) return HUGE_VAL;
      sum += squares.sums[i];
    }
    const auto share = [](double value, double bound) {
      return times_above(value, kMomentSlack * bound + 1e-15);
    };
    double score = times_above(mean_norm + sum, HUGE_VAL);
    // By Cauchy and Schwarz, since the two moments are means of one sequence and of its squares.
    if (beta1 * beta1 < beta2) {
      score = std::max(
          score, share(mean_norm,
                       (1 - beta1) * std::sqrt(sum / (1 - beta2) / (1 - beta1 * beta1 / beta2))));
    }
    if (largest_norm == 0) return score;
    const rules::UpdateClock clock{0, replica.updates};
    return std::max(
        {score, share(mean_norm, largest_norm * clock.bias_correction(beta1)),
         share(std::sqrt(sum), largest_norm * std::sqrt(clock.bias_correction(beta2)))});
  }

  Trainer& trainer_;
  double threshold_;
  AdamLimits limits_;
  PerReplica<Sketcher> sketchers_;
  std::vector<double> scores_;
};

}  // namespace

CheckRecipe read_moments_check(const Table& settings) {
  const double threshold = settings.number("threshold", 1, {});
  return {[threshold, origin = settings.where("every")](Trainer& trainer) {
            return std::make_unique<MomentsCheck>(trainer, threshold,
                                                  origin.substr(0, origin.rfind('.')));
          },
          {threshold, Limit::Kind::bound}};
}

}  // namespace ringfault
