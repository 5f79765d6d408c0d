#include "ringfault/detect/measure/probe.hpp"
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

// Measures how far each tensor moves in a step, in learning rates.
class MovementProbe final : public Probe {
 public:
  MovementProbe(Trainer& trainer, const CheckSettings& /*check*/)
      : trainer_(trainer), parameters_(trainer.config().layout.parameters), movements_(trainer) {}

  void begin(Step /*step*/, bool due, bool /*due_next*/) override {
    if (!due) return;
    trainer_.for_each_replica([&](Replica& replica, Rank rank) {
      const Tensor change = movements_.of(replica, rank).change;
      replica.device().run(op::Zero{change});
      replica.device().run(op::Accumulate{change, replica.weights(), -1});
    });
  }

  void take(Step step, Measurements& measured) override {
    const double rate = trainer_.config().optimizer.schedule.learning_rate(step);
    measured.distances.clear();
    if (rate == 0 || trainer_.skipped_update()) return;
    measured.distances.resize(trainer_.placement().ranks() * parameters_.size());
    const std::span distances(measured.distances);
    trainer_.for_each_replica([&](Replica& replica, Rank rank) {
      measure(replica, rank, rate,
              distances.subspan(rank * parameters_.size(), parameters_.size()));
    });
    trainer_.transport().all_gather(std::as_writable_bytes(distances), trainer_.placement().gpus());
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
  PerReplica<Movement> movements_;
};

}  // namespace

std::unique_ptr<Probe> make_movement_probe(Trainer& trainer, const CheckSettings& check) {
  return std::make_unique<MovementProbe>(trainer, check);
}

}  // namespace ringfault
