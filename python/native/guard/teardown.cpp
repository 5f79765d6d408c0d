#include <fmt/core.h>

#include <cstdlib>
#include <future>

#include "ringfault/net/nccl/teardown_watchdog.hpp"
#include "ringfault/python/native/guard/bindings.hpp"

namespace ringfault::python {
namespace {

// The watchdog has a thread of its own, which needs no GIL: the call that hangs may be holding it.
nb::object watch_teardown(const nb::callable& teardown, Rank rank, const std::string& cause,
                          double first_warning, double timeout) {
  nccl::WatchdogOptions options{.first_warning = Duration(first_warning)};
  if (timeout > 0) options.timeout = Duration(timeout);
  // Declared first, so that it is joined after the promise has gone, however the call ends.
  std::future<void> watching;
  std::promise<void> running;
  watching = std::async(std::launch::async, [&, ended = running.get_future()] {
    nccl::TeardownWatchdog watchdog(options, rank);
    try {
      while (ended.wait_for(Duration(1.0 / 64)) == std::future_status::timeout)
        watchdog.poll("in destroy_process_group", [&] { return cause; });
    } catch (const RunError& error) {
      fmt::print(stderr, "ringfault: {}\n", error.what());
      std::_Exit(3);
    }
  });
  return teardown();
}

}  // namespace

void bind_teardown(nb::module_& module) {
  module.def("watch_teardown", watch_teardown);
}

}  // namespace ringfault::python
