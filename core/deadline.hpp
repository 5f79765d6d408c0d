#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/units.hpp"

namespace ringfault {

// For a library call that can be neither polled nor cancelled. If it has not returned in time, a
// second thread prints the complaint and ends the process with status 3.
void call_by_deadline(Duration deadline, const std::string& complaint, FunctionRef<void()> call);

// The same for calls that are too many for a thread each. They may be nested.
class CallWatch {
 public:
  CallWatch(Duration deadline, std::string complaint);

  // The call lasts as long as the result lives.
  [[nodiscard]] auto enter() {
    ++entries_;
    ++open_calls_;
    const auto leave = [](CallWatch* watch) { --watch->open_calls_; };
    return std::unique_ptr<CallWatch, decltype(leave)>(this);
  }

 private:
  std::atomic<std::int64_t> entries_ = 0, open_calls_ = 0;
  std::jthread guard_;
};

}  // namespace ringfault
