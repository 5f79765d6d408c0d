#include "ringfault/campaign/run_result.hpp"

#include <algorithm>

namespace ringfault {

FaultStatus status_of(const FaultTally& tally) {
  if (tally.firings == 0) return FaultStatus::never_fired;
  return tally.changed == 0 ? FaultStatus::changed_nothing : FaultStatus::changed;
}

std::string name_of(FaultStatus status) {
  if (status == FaultStatus::never_fired) return "never_fired";
  return status == FaultStatus::changed ? "changed" : "changed_nothing";
}

bool RunResult::meets_expectations() const {
  return std::all_of(expectations.begin(), expectations.end(),
                     [](const Expectation& expectation) { return expectation.met(); });
}

double StepRecord::loss() const {
  double total = 0;
  for (const Readings& rank : readings) total += rank.loss;
  return total / static_cast<double>(readings.size());
}

}  // namespace ringfault
