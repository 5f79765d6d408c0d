#include "ringfault/cli/interrupt.hpp"

#include <atomic>
#include <csignal>

namespace ringfault::cli {
namespace {

std::atomic<int> pending_signal = 0;

void note_signal(int number) {
  pending_signal = number;
}

}  // namespace

InterruptWatch::InterruptWatch() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    // As under nohup.
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = note_signal;
    action.sa_flags = static_cast<int>(number == SIGPIPE ? SA_RESTART : SA_RESTART | SA_RESETHAND);
    sigaction(number, &action, nullptr);
  }
}

void InterruptWatch::check() {
  if (pending_signal != 0) throw RunError("interrupted");
}

void InterruptWatch::on_step(const StepRecord& /*record*/) {
  check();
}

void InterruptWatch::on_fault_free_step(Step /*step*/) {
  check();
}

void die_of_pending_interrupt() {
  if (pending_signal == 0) return;
  std::signal(pending_signal, SIG_DFL);
  std::raise(pending_signal);
}

}  // namespace ringfault::cli
