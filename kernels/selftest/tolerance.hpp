#pragma once

#include <string_view>

#include "ringfault/kernels/tensor.hpp"

namespace ringfault::selftest {

// An element may be off by a share of its own magnitude, plus a share of its tensor's root mean
// square. The second part is for sums that cancel. With both shares at 0, the bits must be equal.
struct Tolerance {
  double of_element = 0;
  double of_tensor = 0;
};

// The number of elements that are further off. Only fp32 and bf16 elements get any tolerance.
std::int64_t count_wrong(std::string_view bytes, std::string_view expected_bytes, DType type,
                         Tolerance tolerance);

}  // namespace ringfault::selftest
