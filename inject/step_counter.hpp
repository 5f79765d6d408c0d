#pragma once

#include <optional>

#include "ringfault/inject/target.hpp"

// `state = "step"` aims a fault at a count of steps: the optimizer's, or the one that a checkpoint
// records. The fault sees the count as a tensor of one fp32 number, as PyTorch's optimizers keep
// it.
namespace ringfault {

// Returns nothing unless the fault is aimed at a count.
std::optional<Target> read_step_counter(const Table& fault, Site site,
                                        const TrainingConfig& config);

inline bool is_step_counter(const Target& target) {
  return target.state == Target::kStepCounter;
}

// Puts the count into `element`, runs `strike`, and returns the count that is there then. A number
// that is no count is rounded and kept between 0 and 2^40, and NaN becomes 0.
std::int64_t count_after(Device& device, Tensor element, std::int64_t count,
                         FunctionRef<void()> strike);

}  // namespace ringfault
