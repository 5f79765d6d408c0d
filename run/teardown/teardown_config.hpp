#pragma once

#include <optional>
#include <string>

#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// The [teardown] table.
struct TeardownConfig {
  // The name under which its watchdog raises an alarm.
  static constexpr const char* kCheck = "teardown";

  static TeardownConfig read(const Table& table) {
    return {table.duration("warn_after", "5s"),
            table.choice("clock", "simulated", {"simulated", "real"}) == 1};
  }

  Duration warn_after;
  // A simulated clock moves only when the watchdog sleeps.
  bool real_clock;
};

// Of the slowest rank, from the start of the teardown.
struct TeardownResult {
  std::optional<double> warning_seconds;
  double seconds = 0;
  // What was torn down: "NCCL 2.28.9", or "a model of NCCL".
  std::string communicator;
};

}  // namespace ringfault
