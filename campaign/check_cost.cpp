#include "ringfault/campaign/check_cost.hpp"

#include "ringfault/campaign/scoring/judging.hpp"

namespace ringfault {

StepTimeRatio measure_cost(const TrainingConfig& training, const CheckConfig& check, Step pairs,
                           const Machine& machine, FunctionRef<void()> between_steps) {
  std::vector<CheckConfig> alone{check};
  alone.front().every = 1;
  const auto seconds_of = [](Trainer& trainer, Step step) {
    const Stopwatch watch;
    trainer.run_step(step);
    // A download waits for the update.
    trainer.for_each_replica(
        [](Replica& replica, Rank /*rank*/) { replica.device().read<float>(replica.loss()); });
    return watch.elapsed().count();
  };
  std::vector<double> ratios;
  // Where a trainer's memory lies makes it a little faster or slower, so the two change places.
  for (const int turn : {0, 1}) {
    Trainer first(training, machine);
    Trainer second(Trainer::Fork(), first);
    Trainer& checked = turn == 0 ? first : second;
    Trainer& plain = turn == 0 ? second : first;
    Monitor monitor(alone, checked, Flow::go_on);
    checked.taps().attach(monitor);
    // The first pair touches the memory, and is left out.
    for (Step pair = 0; pair <= (pairs + turn) / 2; ++pair) {
      between_steps();
      const Step step = 1 + pair % training.steps;
      const double before = pair % 2 == 0 ? seconds_of(plain, step) : 0;
      const double with = seconds_of(checked, step);
      const double without = pair % 2 == 0 ? before : seconds_of(plain, step);
      if (pair > 0) ratios.push_back(1 + (with / without - 1) / static_cast<double>(check.every));
    }
  }
  return median_ratio(ratios);
}

}  // namespace ringfault
