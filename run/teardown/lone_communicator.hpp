#pragma once

#include <memory>

#include "ringfault/net/nccl/teardown_watchdog.hpp"
#include "ringfault/train/replica.hpp"

namespace ringfault {

// A communicator of one rank on a replica's GPU, which exists to be torn down. The job's own is
// left alone, so that this works in one process as in many.
class LoneCommunicator {
 public:
  // NCCL's where that can run. Elsewhere a model, which only counts what graphs hold of it.
  static std::unique_ptr<LoneCommunicator> open(Replica& replica, const Backend& backend, Rank rank,
                                                nccl::WatchdogOptions watchdog);
  static bool has_nccl(const Backend& backend);

  LoneCommunicator() = default;
  LoneCommunicator(const LoneCommunicator&) = delete;
  LoneCommunicator& operator=(const LoneCommunicator&) = delete;
  virtual ~LoneCommunicator() = default;

  // Of exchanges of the replica's gradient. The graph is never launched.
  virtual Stream::Graph capture(Replica& replica, std::int64_t operations) = 0;
  virtual std::int64_t captured_operations() const = 0;
  // Waits under the watchdog.
  virtual void tear_down() = 0;
};

}  // namespace ringfault
