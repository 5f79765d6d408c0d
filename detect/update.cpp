#include "ringfault/detect/scoring/update.hpp"

#include "ringfault/detect/check_table.hpp"
#include "ringfault/detect/copies.hpp"
#include "ringfault/detect/per_replica.hpp"

namespace ringfault {
namespace {

struct Movement {
  Movement(Replica& replica, const TrainingConfig& config)
      : change(replica.allocate(DType::f32, config.layout.parameter_count)),
        summaries(replica.allocate(DType::byte, std::ssize(config.layout.parameters) *
                                                    static_cast<std::int64_t>(sizeof(Summary)))) {}

  // Minus the weights before the step, and then plus those after it.
  Tensor change;
  Tensor summaries;
};

// Watches how far each tensor moves in a step, in learning rates.
class UpdateCheck final : public Check {
 public:
  UpdateCheck(Trainer& trainer, UpdateSettings settings)
      : trainer_(trainer),
        parameters_(trainer.config().layout.parameters),
        settings_(settings),
        movements_(trainer) {
    for (const Parameter& parameter : parameters_) names_.push_back(parameter.name);
  }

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
    const double rate = trainer_.config().optimizer.schedule.learning_rate(step);
    if (stage != Stage::updated_weights || rate == 0 || trainer_.skipped_update())
      return std::nullopt;
    const std::size_t ranks = trainer_.placement().ranks();
    std::vector<double> distances(ranks * parameters_.size());
    trainer_.for_each_replica([&](Replica& replica, Rank rank) {
      measure(replica, rank, rate,
              std::span(distances).subspan(rank * parameters_.size(), parameters_.size()));
    });
    trainer_.transport().all_gather(std::as_writable_bytes(std::span(distances)),
                                    trainer_.placement().gpus());
    return judge_update(settings_, history_, step, names_, distances,
                        [&] { return vote_on_state(trainer_); });
  }

 private:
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
      distances[i] = distance_moved(
          changes[i], rate, [&] { return was_pushed(replica, rank, parameters_[i], rate); });
    }
  }

  bool was_pushed(Replica& replica, Rank rank, const Parameter& parameter, double rate) const {
    const ClipFactors clip = clip_factors(trainer_.readings()[rank].gradient.sum_of_squares,
                                          trainer_.config().optimizer.clip_norm);
    const double push = rate * clip.coarse * clip.fine *
                        replica.summarize(parameter.in(replica.gradient)).largest_magnitude;
    return had_to_move(push, replica.summarize(parameter.in(replica.weights())).largest_magnitude);
  }

  Trainer& trainer_;
  const std::vector<Parameter>& parameters_;
  std::vector<std::string> names_;
  UpdateSettings settings_;
  PerReplica<Movement> movements_;
  History history_;
};

}  // namespace

CheckRecipe read_update_check(const Table& settings) {
  const UpdateSettings update = UpdateSettings::read(settings);
  return {[update](Trainer& trainer) { return std::make_unique<UpdateCheck>(trainer, update); },
          update.limit()};
}

}  // namespace ringfault
