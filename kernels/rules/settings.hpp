#pragma once

#include <cstdint>

#include "ringfault/core/scenario/table.hpp"
#include "ringfault/kernels/scalar_math.hpp"

namespace ringfault::rules {

inline constexpr NumberRange kDecayRate{0, 0.999999999};
inline constexpr NumberRange kEpsilon{1e-37, 1};
inline constexpr NumberRange kCoefficient{0, 1e6};

struct UpdateClock {
  double learning_rate = 0;
  // 1 for the first update. A skipped step is not counted.
  std::int64_t update = 1;

  double bias_correction(double beta) const { return 1 - scalar::integer_power(beta, update); }
};

}  // namespace ringfault::rules
