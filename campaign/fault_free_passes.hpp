#pragma once

#include <vector>

#include "ringfault/train/trainer.hpp"

namespace ringfault {

// Saves most of a trial's first step. In that step all healthy GPUs have the fault-free weights, so
// their passes have the fault-free run's bits, and this tap copies those in place of computing
// them. The checks of a rank's own pass then score only the faulty GPU's. Attach it first.
class FaultFreePasses final : public Tap {
 public:
  // Computes the next step's gradients on `origin`, and leaves its state as it is. They last until
  // `origin` runs a step.
  FaultFreePasses(Trainer& origin, Step step);

  // The GPU of the trial's fault, which fires once, in that GPU's own pass.
  void set_faulty(Gpu gpu) { faulty_ = gpu; }
  void pass(const Work& work, Tensor gradient, Next next) override;

 private:
  Trainer& origin_;
  Step step_;
  // By rank.
  std::vector<float> losses_;
  Gpu faulty_;
};

}  // namespace ringfault
