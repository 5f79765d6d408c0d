#pragma once

#include "ringfault/recover/nodes/settings.hpp"

namespace ringfault {

// [nodes] and [alarms]: what a run tells the cluster around it. Neither changes a bit of training.
struct OperationsPlan {
  std::optional<nodes::Settings> nodes;
  // A blamed node is cordoned at once, and with this also replaced when the job ends.
  bool replace = false;
  nodes::AlarmPlan alarms;

  static OperationsPlan read(const Table& root);
};

}  // namespace ringfault
