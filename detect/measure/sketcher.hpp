#pragma once

#include "ringfault/detect/vote/sketch.hpp"
#include "ringfault/train/replica.hpp"

namespace ringfault {

// Sketches tensors of one size on their device, in one read of each.
class Sketcher {
 public:
  Sketcher(DeviceMemory& memory, const SketchShape& shape);
  // For tensors with an element for each parameter.
  Sketcher(DeviceMemory& memory, const TrainingConfig& config)
      : Sketcher(memory, SketchShape(config.layout.parameter_count)) {}

  // The result lasts until the next call. `first` is where the tensor starts, if it is only a part
  // of a larger one.
  const Sketch& operator()(Device& device, Tensor tensor,
                           Sketch::Signs signs = Sketch::Signs::random, std::int64_t first = 0);

 private:
  SketchShape shape_;
  Tensor rows_, segments_;
  std::vector<float> downloaded_;
  Sketch sketch_;
};

}  // namespace ringfault
