#pragma once

#include "ringfault/detect/measure/gradient_sketches.hpp"
#include "ringfault/detect/measure/probe.hpp"

namespace ringfault {

// Takes the union of the measurements that a trainer's checks need, each once in a step.
class Measurer {
 public:
  explicit Measurer(Trainer& trainer);

  // Makes the probes that the check needs, and attaches their taps.
  void prepare(const CheckSettings& check);
  // With what the checks need in this step, and in the next.
  void begin(Step step, MeasurementSet due, MeasurementSet due_next);
  // Takes those of the measurements that belong to this stage, unless the step already has them.
  const Measurements& take(Stage stage, MeasurementSet wanted);

  GradientSketches& sketches() { return sketches_; }

 private:
  struct Slot {
    MeasurementSet provides;
    Stage stage;
    std::unique_ptr<Probe> probe;
  };

  Trainer& trainer_;
  GradientSketches sketches_;
  std::vector<Slot> probes_;
  Step step_ = 0;
  MeasurementSet taken_;
  Measurements measured_;
};

}  // namespace ringfault
