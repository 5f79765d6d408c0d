#pragma once

#include <string>
#include <string_view>

#include "ringfault/core/scenario/table.hpp"

namespace ringfault::sim {

// A check's own keys in [checks], as far as they bear on its cost and its alarms.
struct CheckSettings {
  static CheckSettings read(std::string_view check, const Table& table);

  // The score above which it raises an alarm; `replay` calls it `tolerance`.
  double threshold = 0;
  // Whether a healthy run can pass the threshold.
  bool statistical = false;
  // Of `matmul`.
  double sample = 1;
  // Of `seal`.
  bool weights = true, optimizer = true, gradients = true;
  // All else that decides what it scores, for comparing and for messages.
  std::string scoring;
};

}  // namespace ringfault::sim
