#include "ringfault/detect/measure/sketcher.hpp"

namespace ringfault {

Sketcher::Sketcher(DeviceMemory& memory, const SketchShape& shape)
    : shape_(shape),
      rows_(memory.allocate(DType::f32, 2 * shape.segments * shape.rows_per_segment)),
      segments_(memory.allocate(DType::f32, 4 * shape.segments)),
      downloaded_(segments_.count),
      sketch_{std::vector<Sketch::Segment>(shape.segments)} {}

const Sketch& Sketcher::operator()(Device& device, Tensor tensor, Sketch::Signs signs,
                                   std::int64_t first) {
  const bool random_signs = signs == Sketch::Signs::random;
  const std::int64_t rows = rows_.count / 2, count = shape_.segments;
  device.run(op::Checksum{tensor, rows_, rows, shape_.width, random_signs, first});
  // A segment's sum is the plain sum of its rows' sums, and its norm is the norm of their norms.
  device.run(op::Checksum{rows_.slice(0, rows), segments_.slice(0, 2 * count), count,
                          shape_.rows_per_segment});
  device.run(op::Checksum{rows_.slice(rows, rows), segments_.slice(2 * count, 2 * count), count,
                          shape_.rows_per_segment, random_signs});
  device.download(segments_, std::as_writable_bytes(std::span(downloaded_)));
  for (std::int64_t i = 0; i < count; ++i)
    sketch_.segments[i] = {downloaded_[i], downloaded_[3 * count + i]};
  return sketch_;
}

}  // namespace ringfault
