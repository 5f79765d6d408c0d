#pragma once

#include "ringfault/link/doctor/diagnosis.hpp"

namespace ringfault::doctor {

// Steps that are longer on a schedule, as those with an evaluation or a checkpoint are.
struct ScheduledSteps {
  // Nothing unless nearly every step of some period is longer than the steps beside it.
  static std::optional<ScheduledSteps> of(const readers::Run& run);

  // The extra work may have been left out in a step, as it is in the first.
  bool has(const readers::StepRecord& record) const {
    return record.step && *record.step % period == phase && *record.step >= period &&
           record.seconds > extra_seconds;
  }

  std::int64_t period = 1, phase = 0;
  // By how much they are longer, in the median.
  double extra_seconds = 0;
};

}  // namespace ringfault::doctor
