#pragma once

#include "ringfault/core/units.hpp"
#include "ringfault/kernels/backend.hpp"

namespace ringfault::selftest {

struct Soak {
  // The elements of the first product that disagree with the CPU.
  std::int64_t wrong_elements = 0;
  std::int64_t repeats = 0;
  // The repeats whose bits differ from the first product's.
  std::int64_t mismatches = 0;

  bool passed() const { return wrong_elements == 0 && mismatches == 0; }
};

// Keeps the device multiplying two aligned matrices of `size` squared.
Soak soak(const Backend& backend, std::int64_t size, Duration duration);

}  // namespace ringfault::selftest
