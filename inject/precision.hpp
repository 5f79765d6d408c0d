#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "ringfault/core/number_formats.hpp"
#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// A floating-point type that a defect holds a value in.
struct Precision {
  // fp8 is E4M3, which has no infinity.
  static constexpr float kLargestFp8 = 448;

  // Reads `to`, and for fp8 `amax`.
  static Precision read(const Table& fault, const char* usual) {
    const std::vector<std::string> names{"fp32", "bf16", "fp16", "fp8"};
    const std::string& chosen = names[fault.choice("to", usual, names)];
    if (chosen == "fp8")
      return {chosen,
              kLargestFp8 / static_cast<float>(fault.number("amax", kLargestFp8, {1e-30, 1e30}))};
    fault.forbid("amax", "needs to = \"fp8\"");
    return {chosen};
  }

  // To the nearest, ties to even. fp8 saturates, as the casts in fp8 training do.
  float round(float value) const {
    if (name == "bf16") return widen(narrow<Bf16>(value));
    if (name == "fp8")
      return round_to(std::clamp(value * scale, -kLargestFp8, kLargestFp8), 3, -6) / scale;
    if (name == "fp32") return value;
    const float rounded = round_to(value, 10, -14);
    return std::abs(rounded) > 65504 ? std::copysign(HUGE_VALF, value) : rounded;
  }

  std::string name;
  // What a value is multiplied by before it is cast to fp8.
  float scale = 1;

 private:
  static float round_to(float value, int fraction_bits, int lowest_exponent) {
    if (!std::isfinite(value) || value == 0) return value;
    const int last_bit = std::max(std::ilogb(value), lowest_exponent) - fraction_bits;
    return std::ldexp(std::nearbyint(std::ldexp(value, -last_bit)), last_bit);
  }
};

}  // namespace ringfault
