#pragma once

#include <deque>

#include "ringfault/detect/monitor.hpp"
#include "ringfault/run/teardown/lone_communicator.hpp"
#include "ringfault/run/teardown/teardown_config.hpp"

namespace ringfault {

// Gives each rank a communicator, and tears it down after the last step. The watchdog there knows
// how many operations are still captured, and not for how long.
class Teardown {
 public:
  Teardown(TeardownConfig config, Trainer& trainer)
      : config_(config), trainer_(trainer), slots_(trainer.placement().ranks()) {}

  // A HoldGraph.
  void hold(Replica& replica, Rank rank, std::int64_t operations, Duration lifetime);

  // Every process calls it. There is an alarm if the watchdog warned.
  std::pair<TeardownResult, std::optional<Alarm>> run(Step last_step);

 private:
  struct Record {
    double warned = -1, returned = 0;
    std::int64_t captured = 0;
  };

  struct Slot {
    std::int64_t replica = 0;
    Duration now{0};
    Stopwatch real_time;
    Record record;
    std::unique_ptr<LoneCommunicator> communicator;
    // They go first.
    std::vector<std::pair<Duration, Stream::Graph>> graphs;
  };

  Slot& slot_of(Replica& replica, Rank rank);
  void pass_time(Slot& slot, Duration time) const;

  TeardownConfig config_;
  Trainer& trainer_;
  std::vector<Slot> slots_;
};

}  // namespace ringfault
