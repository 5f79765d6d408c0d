#pragma once

#include "ringfault/core/ids.hpp"
#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// A linear warm-up to the peak, and then the named decay, which ends at the last step.
class Schedule {
 public:
  Schedule(const Table& train, Step steps);

  double learning_rate(Step step) const;

 private:
  enum class Decay : std::uint8_t { constant, linear, cosine };

  Step steps_;
  double peak_;
  Step warmup_;
  Decay decay_;
  double final_ = 0;
};

}  // namespace ringfault
