#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/ids.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault::nccl {

struct WatchdogOptions {
  static Duration real_time();
  static void really_sleep(Duration time);
  static void print_warning(const std::string& warning);

  Duration first_warning{5};
  Duration repeat_every{30};
  // Past it, the wait is a RunError.
  std::optional<Duration> timeout;

  std::function<Duration()> now = real_time;
  std::function<void(Duration)> sleep = really_sleep;
  std::function<void(const std::string&)> warn = print_warning;
};

// NCCL's finalize, destroy and abort wait, silently and without limit, while a CUDA graph that
// captured one of the communicator's operations lives. This is one rank's wait for those graphs.
class TeardownWatchdog {
 public:
  // The wait starts now. `options` must outlive it.
  TeardownWatchdog(const WatchdogOptions& options, Rank rank);

  // Warns or throws if it is time to.
  void poll(std::int64_t captured);
  // The same for a wait that is another library's: "rank 0 has waited 5 s <what>: <cause>".
  void poll(std::string_view what, FunctionRef<std::string()> cause);
  // Sleeps and polls until the count is 0.
  void wait(FunctionRef<std::int64_t()> captured);

 private:
  const WatchdogOptions& options_;
  Rank rank_;
  Duration start_;
  Duration next_warning_;
};

}  // namespace ringfault::nccl
