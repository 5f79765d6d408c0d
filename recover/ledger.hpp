#pragma once

#include <span>
#include <vector>

#include "ringfault/train/trainer.hpp"

namespace ringfault {

// The fingerprints of the recent steps' gradients. A step's *row* has each rank's own, and then one
// of all copies of the reduced gradient, which is 0 if the step ended before that.
class Ledger final : public Tap {
 public:
  struct State {
    std::int64_t width = 0;
    // That of the first row.
    Step first = 1;
    std::vector<std::uint64_t> rows;
  };

  // Attach it before the checks, which may end the step.
  Flow inspect(Stage stage, Step step, Trainer& trainer) override;

  // Empty if it does not have the step.
  std::span<const std::uint64_t> row(Step step) const;
  void forget_through(Step step);
  // Empties it, for a run that goes on after this step.
  void start_after(Step step) { state_ = {.first = step + 1}; }

  State& state() { return state_; }

 private:
  Step end() const;

  State state_;
};

}  // namespace ringfault
