#pragma once

#include <cstdint>

#include "ringfault/core/error.hpp"

namespace ringfault {

enum class DType : std::uint8_t { f32, bf16, u32, byte };

constexpr std::int64_t bytes_per_element(DType type) {
  if (type == DType::byte) return 1;
  return type == DType::bf16 ? 2 : 4;
}

// Only the back end that gave it out can turn it into a pointer.
enum class Address : std::uintptr_t { none = 0 };

// A run of elements in a device's memory, which it does not own. Operations give it a shape.
struct Tensor {
  Address address = Address::none;
  std::int64_t count = 0;
  DType type = DType::f32;

  bool empty() const { return count == 0; }
  std::int64_t bytes() const { return count * bytes_per_element(type); }

  Tensor slice(std::int64_t first, std::int64_t length) const {
    invariant(first >= 0 && length >= 0 && first + length <= count, "a slice is inside its tensor");
    const auto offset = static_cast<std::uintptr_t>(first * bytes_per_element(type));
    return {Address{static_cast<std::uintptr_t>(address) + offset}, length, type};
  }
};

}  // namespace ringfault
