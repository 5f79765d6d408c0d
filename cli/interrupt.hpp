#pragma once

#include "ringfault/run/run_result.hpp"

namespace ringfault::cli {

// Turns Ctrl-C, SIGTERM and a closed pipe into a RunError after the current step, so that partial
// files are removed. A second Ctrl-C kills at once.
class InterruptWatch final : public RunObserver {
 public:
  InterruptWatch();

  static void check();
  void on_step(const StepRecord& record) override;
  void on_fault_free_step(Step step) override;
};

// A shell stops its script only if the program died of the signal.
void die_of_pending_interrupt();

}  // namespace ringfault::cli
