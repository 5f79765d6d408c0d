#include "ringfault/cli/print/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace ringfault::cli {
namespace {

constexpr std::int64_t kBarWidth = 24;
constexpr Duration kBarInterval{0.1}, kLineInterval{30};

bool stderr_can_redraw() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

// A line that wraps cannot be drawn over.
std::size_t usable_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

Progress::Progress() : terminal_(stderr_can_redraw()) {}

void Progress::advance(const std::string& task, std::int64_t done, std::int64_t total) {
  if (task != task_) {
    task_ = task;
    units_ = 0;
    since_start_ = {};
    return;
  }
  ++units_;
  const bool due = terminal_ ? !drawn_ || since_shown_.elapsed() > kBarInterval
                             : since_shown_.elapsed() > kLineInterval;
  if (!due) return;
  since_shown_ = {};
  const Duration left = since_start_.elapsed() / units_ * (total - done);
  const std::string state = fmt::format("{}/{}, ETA {}", done, total, format_duration(left));
  if (!terminal_) {
    fmt::print(stderr, "{} {}\n", task, state);
    return;
  }
  const std::string line = fmt::format(
      "{} [{:<{}}] {}", task, std::string(kBarWidth * done / total, '#'), kBarWidth, state);
  fmt::print(stderr, "\r{}\x1b[K", line.substr(0, usable_columns()));
  drawn_ = true;
}

void Progress::clear() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

}  // namespace ringfault::cli
