#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/detect/per_replica.hpp"
#include "ringfault/detect/tensor_search.hpp"

namespace ringfault {
namespace {

struct Movement {
  Movement(Replica& replica, const TrainingPlan& plan)
      : change(replica.allocate(DType::f32, plan.layout.parameter_count)),
        summaries(replica.allocate(DType::byte, std::ssize(plan.layout.parameters) *
                                                    static_cast<std::int64_t>(sizeof(Summary)))) {}

  // Minus the weights before the step, and then plus those after it.
  Tensor change;
  Tensor summaries;
};

// Watches how far each tensor moves in a step, in learning rates. The score is how many times that
// is above its usual; and infinite for a tensor that had to move, and did not.
class UpdateCheck final : public Check {
 public:
  UpdateCheck(Trainer& trainer, double threshold, std::size_t window)
      : trainer_(trainer),
        parameters_(trainer.plan().layout.parameters),
        threshold_(threshold),
        window_(window),
        movements_(trainer) {}

  History* history() override { return &history_; }

  void begin(Step /*step*/, bool due) override {
    if (!due) return;
    trainer_.for_each_replica([&](Replica& replica, Rank rank) {
      const Tensor change = movements_.of(replica, rank).change;
      replica.device().run(op::Zero{change});
      replica.device().run(op::Accumulate{change, replica.weights(), -1});
    });
  }

  std::optional<Inspection> inspect(Stage stage, Step step) override {
    const double rate = trainer_.plan().optimizer.schedule.learning_rate(step);
    if (stage != Stage::updated_weights || rate == 0 || trainer_.skipped_update())
      return std::nullopt;
    const std::size_t ranks = trainer_.placement().ranks();
    std::vector<double> distances(ranks * parameters_.size());
    trainer_.for_each_replica([&](Replica& replica, Rank rank) {
      measure(replica, rank, rate,
              std::span(distances).subspan(rank * parameters_.size(), parameters_.size()));
    });
    trainer_.transport().share(std::as_writable_bytes(std::span(distances)),
                               trainer_.placement().gpus());
    Inspection inspection;
    std::vector<std::string> tensors;
    std::vector<double> usual;
    bool judged = false;
    for (std::size_t tensor = 0; tensor < parameters_.size(); ++tensor) {
      std::vector<double> by_rank(ranks);
      for (std::size_t rank = 0; rank < ranks; ++rank)
        by_rank[rank] = distances[rank * parameters_.size() + tensor];
      const double furthest = std::ranges::max(by_rank);
      usual.push_back(median_of(by_rank));
      const std::optional<double> past = history_.median(tensor);
      if (!past && std::isfinite(furthest)) continue;
      judged = true;
      const double score = times_above(furthest, past.value_or(0));
      inspection.score = std::max(inspection.score, score);
      if (score > threshold_) tensors.push_back(parameters_[tensor].name);
    }
    history_.add(step, std::move(usual), window_);
    if (!tensors.empty()) inspection.finding = describe(tensors, inspection.score);
    return judged ? std::optional(inspection) : std::nullopt;
  }

 private:
  // Infinite where the change is not finite, or is missing.
  void measure(Replica& replica, Rank rank, double rate, std::span<double> distances) {
    const Movement& movement = movements_.of(replica, rank);
    Device& device = replica.device();
    device.run(op::Accumulate{movement.change, replica.weights()});
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      device.run(op::Summarize{parameters_[i].in(movement.change),
                               movement.summaries.slice(i * sizeof(Summary), sizeof(Summary))});
    }
    std::vector<Summary> changes(parameters_.size());
    device.download(movement.summaries, std::as_writable_bytes(std::span(changes)));
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const bool stuck =
          changes[i].sum_of_squares == 0 && had_to_move(replica, rank, parameters_[i], rate);
      distances[i] = stuck || changes[i].nonfinite() > 0 ? HUGE_VAL : changes[i].norm() / rate;
    }
  }

  // Even plain gradient descent would have changed it by many roundings.
  bool had_to_move(Replica& replica, Rank rank, const Parameter& parameter, double rate) const {
    const ClipFactors clip = clip_factors(trainer_.readings()[rank].gradient.sum_of_squares,
                                          trainer_.plan().optimizer.clip_norm);
    const double push = rate * clip.coarse * clip.fine *
                        replica.summarize(parameter.in(replica.gradient)).largest_magnitude;
    return push >
           0x1p-20 * replica.summarize(parameter.in(replica.weights())).largest_magnitude + 1e-30;
  }

  // The weights have changed, so the step cannot be replayed. But each replica has repeated the
  // update.
  Finding describe(const std::vector<std::string>& tensors, double score) const {
    const Vote vote = vote_on_state(trainer_);
    std::vector<std::int64_t> nonfinite;
    trainer_.gather(nonfinite, [](Replica& replica, Rank /*rank*/) {
      return replica.summarize(replica.weights()).nonfinite();
    });
    return {"update",
            std::isfinite(score)
                ? fmt::format("{} moved {:.3g} times as far as usual", name_tensors(tensors), score)
                : name_tensors(tensors) + " did not move, or not by a finite amount",
            tensors,
            vote.unanimous()
                ? Blame{{}, "every replica made the same update, so it is not one GPU's"}
                : blame_among_copies(vote),
            vote.unanimous() && nonfinite.front() == 0};
  }

  Trainer& trainer_;
  const std::vector<Parameter>& parameters_;
  double threshold_;
  std::size_t window_;
  PerReplica<Movement> movements_;
  History history_;
};

}  // namespace

CheckRecipe read_update_check(const Table& settings) {
  const double threshold = settings.number("threshold", 10, {1});
  const std::size_t window = settings.integer("window", 20, {5, 10'000});
  return {
      [=](Trainer& trainer) { return std::make_unique<UpdateCheck>(trainer, threshold, window); },
      {threshold, Limit::Kind::statistical}};
}

}  // namespace ringfault
