#pragma once

#include "ringfault/detect/vote/sketch.hpp"
#include "ringfault/train/replica.hpp"

namespace ringfault {

// For tensors with an element for each parameter.
class Sketcher {
 public:
  Sketcher(DeviceMemory& memory, const TrainingConfig& config);

  Sketch operator()(Device& device, Tensor tensor) const;

 private:
  SketchShape shape_;
  Tensor rows_, segments_;
};

}  // namespace ringfault
