#pragma once

#include <string>
#include <vector>

#include "ringfault/kernels/rules/update_rule.hpp"
#include "ringfault/train/schedule.hpp"

namespace ringfault {

// How a reduced gradient becomes new weights.
struct Optimizer {
  Optimizer(const Table& train, Step steps);

  std::string name() const;
  // What the rule keeps per weight, by PyTorch's names.
  std::vector<std::string> state_names() const;

  UpdateRule rule;
  Schedule schedule;
  // 0 turns either off.
  double clip_norm;
  float clip_value;
  bool skip_nonfinite;
};

}  // namespace ringfault
