#pragma once

#include "ringfault/kernels/device.hpp"

namespace ringfault::cuda {

// Memory for the span of one operation. It only grows, so after the first step nothing is
// allocated.
class Scratch {
 public:
  explicit Scratch(Device& device) : device_(device) {}

  Tensor take(DType type, std::int64_t count) {
    Tensor wanted{Address::none, count, type};
    if (wanted.bytes() > buffer_.tensor().count) {
      buffer_ = Buffer(device_, DType::byte, wanted.bytes());
    }
    wanted.address = buffer_.tensor().address;
    return wanted;
  }

  void release() { buffer_ = {}; }

 private:
  Device& device_;
  Buffer buffer_;
};

}  // namespace ringfault::cuda
