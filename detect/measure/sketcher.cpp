#include "ringfault/detect/measure/sketcher.hpp"

namespace ringfault {

Sketcher::Sketcher(DeviceMemory& memory, const TrainingConfig& config)
    : shape_(config.layout.parameter_count),
      rows_(memory.allocate(DType::f32, 2 * Sketch::kSegments * shape_.rows_per_segment)),
      segments_(memory.allocate(DType::f32, 4 * Sketch::kSegments)) {}

Sketch Sketcher::operator()(Device& device, Tensor tensor) const {
  device.run(op::Checksum{
      .matrix = tensor, .out = rows_, .rows = rows_.count / 2, .columns = shape_.width});
  device.run(op::Checksum{.matrix = rows_,
                          .out = segments_,
                          .rows = 2 * Sketch::kSegments,
                          .columns = shape_.rows_per_segment});
  return device.read<Sketch>(segments_.slice(0, 2 * Sketch::kSegments));
}

}  // namespace ringfault
