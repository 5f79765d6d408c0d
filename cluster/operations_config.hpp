#pragma once

#include "ringfault/cluster/settings.hpp"

namespace ringfault {

// [nodes] and [alarms]: what a run tells the cluster around it. Neither changes a bit of training.
struct OperationsConfig {
  std::optional<cluster::Settings> nodes;
  // A blamed node is cordoned at once, and with this also replaced when the job ends.
  bool replace = false;
  cluster::AlarmConfig alarms;

  static OperationsConfig read(const Table& root);
};

}  // namespace ringfault
