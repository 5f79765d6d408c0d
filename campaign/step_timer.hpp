#pragma once

#include <array>

#include "ringfault/campaign/scoring/step_time_ratio.hpp"
#include "ringfault/detect/check.hpp"
#include "ringfault/net/thread_transport.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// Times steps with some checks against steps without. A shared machine's speed wanders within one
// step, so on the CPU the two steps take turns on one core, a few milliseconds at a time.
class StepTimer {
 public:
  StepTimer(const TrainingConfig& training, const Backend& backend, ClusterShape cluster);

  // The median over that many pairs of steps.
  StepTimeRatio ratio_with(const std::vector<CheckConfig>& checks, Step pairs,
                           FunctionRef<void()> between_steps);

 private:
  struct Side {
    Side(const TrainingConfig& training, const Backend& backend, ClusterShape cluster)
        : trainer(training, {backend, transport, pool}, Placement(cluster)) {}

    ThreadPool pool{1};
    ThreadTransport transport{pool};
    Trainer trainer;
  };

  // Runs the next step on both sides, and returns their seconds. Side `first` starts.
  std::array<double, 2> time_step(int first);

  std::array<Side, 2> sides_;
  Step steps_run_ = 0;
};

}  // namespace ringfault
