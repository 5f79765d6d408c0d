#pragma once

#include <optional>
#include <vector>

#include "ringfault/inject/fault_spec.hpp"

namespace ringfault {

// One time that a device computes the site of a fault.
struct Execution {
  Step step;
  // The rank whose work is computed, and the rank whose device computes it.
  Rank owner, holder;
  bool audit;
  // Whether a hardware fault lives in this device.
  bool on_faulty_device;
};

// Decides from a fault's scope and lifetime whether it fires in an execution of a rank's work. The
// built-in trainer and the PyTorch injector both ask it. Each device may ask from its own thread.
class FiringRule {
 public:
  enum class Processes : std::uint8_t {
    // The processes gather their firings after each step, and then spend those faults.
    lockstep,
    // No process learns what fired in another, and an audit may come before a rank's own work. So a
    // software fault is spent when its step begins, and a `once` hardware fault ignores audits.
    independent
  };

  // `fault` must outlive the rule, which advances its trigger.
  FiringRule(FaultSpec& fault, Processes processes) : fault_(fault), processes_(processes) {}

  // Every process calls it before each run of a step, so that all agree on the software faults.
  void begin_step(Step step, int ranks);

  // Whether the fault lives in that device or in that work.
  bool applies(const Execution& execution) const;
  // Counts the execution. If the fault fires, returns the occasion, which keys its random bits.
  std::optional<std::int64_t> fire(const Execution& execution);
  // The trigger's occasion, if this is a software fault that fires in this run of the step.
  std::optional<std::int64_t> software_occasion() const { return software_occasion_; }

 private:
  FaultSpec& fault_;
  Processes processes_;
  std::optional<std::int64_t> software_occasion_;
  // By holder: how many executions a race has drawn for in this run of the step.
  std::vector<std::int64_t> race_executions_;
};

}  // namespace ringfault
