#pragma once

#include <map>
#include <memory>

#include "ringfault/run/loss_history.hpp"
#include "ringfault/run/run_result.hpp"

namespace ringfault {

// What a run has come to so far, beside its replicas, faults and recovery.
struct RunProgress {
  RunResult result;
  // Made anew when the ranks become fewer.
  std::unique_ptr<Monitor> monitor;
  LossHistory losses;
  std::map<Step, LossHistory> losses_at_checkpoint;
  // The newest checkpoint that a restart could go on from.
  Step resumable = 0;
  // True once the final state is recorded. Diagnosing an alarm overwrites the replicas, so a run
  // that may stop at the alarm records it first.
  bool has_final_state = false;
};

}  // namespace ringfault
