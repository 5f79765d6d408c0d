#include "ringfault/core/deadline.hpp"

#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

namespace ringfault {

void call_by_deadline(Duration deadline, const std::string& complaint, FunctionRef<void()> call) {
  std::jthread guard;
  // It goes first, and so wakes the guard whether the call returns or throws.
  std::promise<void> running;
  guard = std::jthread([&, ended = running.get_future()] {
    // Beyond a century the clock's nanoseconds overflow.
    if (ended.wait_for(std::min(deadline, Duration(3e9))) == std::future_status::ready) return;
    std::fprintf(stderr, "ringfault: %s\n", complaint.c_str());
    std::_Exit(3);
  });
  call();
}

}  // namespace ringfault
