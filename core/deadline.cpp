#include "ringfault/core/deadline.hpp"

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>
#include <utility>

namespace ringfault {
namespace {

[[noreturn]] void complain_and_exit(const std::string& complaint) {
  std::fprintf(stderr, "ringfault: %s\n", complaint.c_str());
  std::_Exit(3);
}

}  // namespace

CallWatch::CallWatch(Duration deadline, std::string complaint)
    : guard_([this, deadline, complaint = std::move(complaint)](const std::stop_token& stop) {
        std::mutex unshared;
        std::unique_lock lock(unshared);
        std::condition_variable_any sleep;
        std::int64_t seen = 0;
        for (Stopwatch stuck; !stop.stop_requested();) {
          sleep.wait_for(lock, stop, std::min(deadline / 8, Duration(1)), [] { return false; });
          const std::int64_t entries = entries_;
          if (std::exchange(seen, entries) != entries || open_calls_ == 0) stuck = {};
          if (stuck.elapsed() > deadline) complain_and_exit(complaint);
        }
      }) {}

void call_by_deadline(Duration deadline, const std::string& complaint, FunctionRef<void()> call) {
  std::jthread guard;
  // It goes first, and so wakes the guard whether the call returns or throws.
  std::promise<void> running;
  guard = std::jthread([&, ended = running.get_future()] {
    // Beyond a century the clock's nanoseconds overflow.
    if (ended.wait_for(std::min(deadline, Duration(3e9))) == std::future_status::ready) return;
    complain_and_exit(complaint);
  });
  call();
}

}  // namespace ringfault
