#include "ringfault/recover/retest.hpp"

#include "ringfault/recover/policy/alarm_share.hpp"

namespace ringfault {

Retest Retest::run(Try fails, TryLimits limits) {
  Retest retest;
  for (std::int64_t left = limits.first; left > 0 && retest.failures < kEnoughFailures;) {
    ++retest.runs;
    if (!retest.repeats) ++retest.tries;
    const bool failed = fails();
    retest.failures += failed ? 1 : 0;
    retest.repeats = retest.failures > 0;
    left = failed ? limits.later : left - 1;
  }
  return retest;
}

// Five failures are a proof against a control of 2.5 times as many runs with no failure, or of 6.6
// times as many with three. Fewer than three are never a proof, but their control may show a race.
void Retest::run_control(Try fails) {
  const std::int64_t most_runs = (failures >= 3 ? 7 : 1) * runs;
  const std::int64_t most_failures = failures == kEnoughFailures ? 3 : 0;
  while (repeats && !is_proof() && control_runs < most_runs && control_failures <= most_failures) {
    ++control_runs;
    control_failures += fails() ? 1 : 0;
  }
}

bool Retest::is_proof() const {
  constexpr double kChance = 0.002;
  if (control_runs == 0) return false;
  const double share = static_cast<double>(runs) / static_cast<double>(runs + control_runs);
  return binomial_tail(failures, failures + control_failures, share) < kChance;
}

}  // namespace ringfault
