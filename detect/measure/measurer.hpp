#pragma once

#include "ringfault/detect/measure/probe.hpp"
#include "ringfault/detect/measure/sketcher.hpp"
#include "ringfault/detect/per_replica.hpp"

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

  Sketch sketch(Replica& replica, Rank holder, Tensor tensor) {
    return sketchers_.of(replica, holder)(replica.device(), tensor);
  }

 private:
  struct Slot {
    MeasurementSet provides;
    Stage stage;
    std::unique_ptr<Probe> probe;
  };

  Trainer& trainer_;
  PerReplica<Sketcher> sketchers_;
  std::vector<Slot> probes_;
  Step step_ = 0;
  MeasurementSet taken_;
  Measurements measured_;
};

}  // namespace ringfault
