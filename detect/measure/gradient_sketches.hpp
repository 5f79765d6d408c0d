#pragma once

#include "ringfault/detect/measure/sketcher.hpp"
#include "ringfault/detect/per_replica.hpp"
#include "ringfault/detect/vote/sketch_total.hpp"

namespace ringfault {

// The sketches of a trainer's gradients. A sketch grows with the model, so in a clean step it goes
// only to the few ranks that need it, and all ranks gather only the scores. Every process makes
// every call.
class GradientSketches {
 public:
  explicit GradientSketches(Trainer& trainer) : trainer_(trainer), sketchers_(trainer) {}

  // Before the all-reduce.
  void sketch_own();
  // After it: SketchTotal::error_of each rank's copy.
  void score_reduced(std::vector<double>& by_rank);

  // Has the owners' micro-batches computed `distance` nodes along the ring, and sends each owner
  // the sketch of its result.
  void sketch_repeats(Step step, int distance, const std::vector<Rank>& owners);
  // By rank: how far the owners' gradients are from those results.
  void measure_distances(const std::vector<Rank>& owners, std::vector<double>& by_rank);
  // These give a sketch to all ranks.
  const Sketch& share_own(Rank owner) { return share(own_[owner], owner); }
  const Sketch& share_repeat(Rank owner) { return share(repeats_[owner], owner); }

 private:
  const SketchTotal& add_up_own();
  const Sketch& share(Sketch& sketch, Rank owner);
  SketchShape shape() const { return SketchShape(trainer_.config().layout.parameter_count); }

  Trainer& trainer_;
  PerReplica<Sketcher> sketchers_;
  // By rank. A process fills only those that it takes or receives.
  std::vector<Sketch> own_, repeats_;
  std::vector<SketchTotal> totals_;
};

}  // namespace ringfault
