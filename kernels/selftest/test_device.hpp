#pragma once

#include <string>
#include <vector>

#include "ringfault/core/random.hpp"
#include "ringfault/kernels/backend.hpp"

namespace ringfault::selftest {

// Ordinary values are normal deviates. Among hostile ones are NaNs of any sign and payload,
// infinities, subnormals, zeros and numbers near overflow.
enum class Values : std::uint8_t { ordinary, hostile };

// Aligned tensors start on 256 bytes, as in training, and get the vector loads and cuBLAS's fastest
// kernels. Unaligned tensors start 8 bytes later, and get the other code.
enum class Alignment : std::uint8_t { aligned, unaligned };

// A device with seeded tensors between guard regions, on which a case runs its operations.
class TestDevice {
 public:
  TestDevice(const Backend& backend, Values values, Alignment alignment = Alignment::unaligned)
      : backend_(backend),
        device_(backend.open({})),
        values_(values),
        guard_bytes_(alignment == Alignment::aligned ? 256 : 264) {}

  const Backend& backend() const { return backend_; }
  Device& device() { return *device_; }

  Tensor input(DType type, std::int64_t count);
  Tensor tokens(std::int64_t count, std::int64_t vocabulary);
  Tensor holding(const std::vector<float>& values, DType type = DType::f32);
  // Starts full of NaN, so that reading it before it is written shows.
  Tensor output(DType type, std::int64_t count);
  // Like output(), but no part of the results.
  Tensor scratch(std::int64_t count);

  // The bytes of every tensor but scratch. A damaged guard region is a RunError.
  std::vector<std::string> results();
  // Of the same tensors.
  std::vector<DType> result_types() const;

 private:
  struct Guarded {
    Buffer buffer;
    DType type;
    bool compared = true;
  };

  Tensor place(DType type, std::span<const std::byte> bytes);
  Draw next_draw() { return {.index = draws_++}; }

  const Backend& backend_;
  std::unique_ptr<Device> device_;
  Values values_;
  // On each side of a tensor.
  std::int64_t guard_bytes_;
  RandomStream random_{1, Purpose::sampling};
  std::int64_t draws_ = 0;
  std::vector<Guarded> tensors_;
};

}  // namespace ringfault::selftest
