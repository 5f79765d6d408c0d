#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "ringfault/core/number_formats.hpp"
#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// A floating-point type that a defect holds a value in.
struct Precision {
  // Reads `to`.
  static Precision read(const Table& fault, const char* usual) {
    const std::vector<std::string> names{"fp32", "bf16", "fp16"};
    return {names[fault.choice("to", usual, names)]};
  }

  // To the nearest, ties to even.
  float round(float value) const {
    if (name == "bf16") return widen(narrow<Bf16>(value));
    if (name == "fp32" || !std::isfinite(value) || value == 0) return value;
    const int last_bit = std::max(std::ilogb(value), -14) - 10;
    const float rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_bit)), last_bit);
    return std::abs(rounded) > 65504 ? std::copysign(HUGE_VALF, value) : rounded;
  }

  std::string name;
};

}  // namespace ringfault
