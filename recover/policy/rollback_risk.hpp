#pragma once

#include <optional>
#include <string>

#include "ringfault/core/ids.hpp"

// The one rule for how far a rollback goes back: until the risk that the fault also fired before
// the chosen checkpoint is under a limit. docs/recovery.md derives the risk.
namespace ringfault {

// What is known of a fault's firings.
struct FiringEvidence {
  // Of the steps and retests after the first known firing, those that could be judged, and those of
  // them in which the fault fired.
  std::int64_t seen = 0, fired = 0;
  // The steps just before the first known firing that are known to be clean.
  Step clean = 0;
  // The steps before those, of which nothing is known.
  Step unknown = 0;
  // The interval of the check that raised the alarm. The longer it is, the more firings it missed.
  Step check_every = 1;
  // The distance between two of the clean steps. It is above 1 where only audits have judged them.
  // A firing between them does not count, since a rollback past the clean steps undoes it too.
  double spacing = 1;
};

// The chance that the fault also fired in one of the unknown steps.
double risk_of_earlier_firing(const FiringEvidence& evidence);

// The clean steps that bring the risk under `limit`, for a fault that is known to fire in this
// share of the steps. It is infinite for a share of 0.
double clean_steps_needed(double probability, Step check_every, double limit);

// A warning if checkpoints that span `kept_steps` are too few to undo a fault that fires in one
// step of ten.
std::optional<std::string> warn_of_short_retention(Step kept_steps, Step check_every, double limit);

}  // namespace ringfault
