#include "ringfault/net/nccl/teardown_watchdog.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <thread>

#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::nccl {

Duration WatchdogOptions::real_time() {
  return std::chrono::steady_clock::now().time_since_epoch();
}

void WatchdogOptions::really_sleep(Duration time) {
  std::this_thread::sleep_for(time);
}

void WatchdogOptions::print_warning(const std::string& warning) {
  fmt::print(stderr, "ringfault: warning: {}\n", warning);
}

TeardownWatchdog::TeardownWatchdog(const WatchdogOptions& options, Rank rank)
    : options_(options), rank_(rank), start_(options.now()), next_warning_(options.first_warning) {}

void TeardownWatchdog::poll(std::int64_t captured) {
  if (captured == 0) return;
  poll("to tear down its NCCL communicator", [&] {
    return fmt::format("live CUDA graphs still hold {}; destroy those graphs first",
                       counted(captured, "captured operation"));
  });
}

void TeardownWatchdog::poll(std::string_view what, FunctionRef<std::string()> cause) {
  const Duration waited = options_.now() - start_;
  const bool timed_out = options_.timeout && waited >= *options_.timeout;
  if (waited < next_warning_ && !timed_out) return;
  const std::string message =
      fmt::format("rank {} has waited {} {}: {}", rank_, format_duration(waited), what, cause());
  if (timed_out) throw RunError(message);
  options_.warn(message);
  next_warning_ = waited + options_.repeat_every;
}

void TeardownWatchdog::wait(FunctionRef<std::int64_t()> captured) {
  constexpr Duration kNap{1.0 / 64};
  for (std::int64_t count = 0; (count = captured()) > 0; options_.sleep(kNap)) poll(count);
}

}  // namespace ringfault::nccl
