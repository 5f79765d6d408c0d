#pragma once

#include <string>

#include "ringfault/core/units.hpp"

namespace ringfault::cli {

// Progress on stderr: on a terminal a bar with an ETA, elsewhere a line every half minute.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  // Call once for each unit of work. `done` may go back, as after a rollback.
  void advance(const std::string& task, std::int64_t done, std::int64_t total);
  // Before anything else is printed.
  void clear();

 private:
  bool terminal_;
  bool drawn_ = false;
  std::string task_;
  std::int64_t units_ = 0;
  Stopwatch since_start_, since_shown_;
};

}  // namespace ringfault::cli
