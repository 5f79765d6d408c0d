#pragma once

#include <cstdint>

namespace ringfault {

// By squaring, because pow's last bit differs between C libraries.
inline double integer_power(double base, std::int64_t exponent) {
  double power = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) power *= base;
    base *= base;
  }
  return power;
}

}  // namespace ringfault
