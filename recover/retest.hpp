#pragma once

#include <cstdint>

#include "ringfault/core/function_ref.hpp"

namespace ringfault {

// How many tries in a row may go right before a retest ends: before its first failure, and after.
struct TryLimits {
  std::int64_t first = 1, later = 1;
};

// Tries to make a fault repeat with a node, and then without that node as a control. A race fails
// as often in both, and a bad node only in the first.
struct Retest {
  // Runs the step once, and tells whether it went wrong.
  using Try = FunctionRef<bool()>;

  static constexpr std::int64_t kEnoughFailures = 5;

  // Ends at enough failures, or at a limit.
  static Retest run(Try fails, TryLimits limits);
  // Ends as soon as the result is a proof, or cannot become one.
  void run_control(Try fails);

  // Whether the control failed so much less that chance does not explain it.
  bool is_proof() const;

  // Up to the first that goes wrong.
  std::int64_t tries = 0;
  bool repeats = false;
  // The tries go on after that, to learn how often the fault fires.
  std::int64_t runs = 0, failures = 0;
  std::int64_t control_runs = 0, control_failures = 0;
};

}  // namespace ringfault
