#include "ringfault/testing/suite/run_account.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

std::string why_never_fired(const Fault& fault, const RunResult& result) {
  if (fault.strikes_nothing()) return "no tensor or bucket that it names is larger than `above`";
  const Step start = fault.trigger.start();
  Step furthest = 0;
  bool replaced_first = false;
  for (const Rollback& rollback : result.recoveries) {
    furthest = std::max(furthest, rollback.step);
    const bool replaced =
        std::count(rollback.nodes.begin(), rollback.nodes.end(), fault.gpu.node) > 0;
    replaced_first =
        replaced_first || (replaced && fault.scope == Scope::hardware && furthest < start);
  }
  if (start > std::max({furthest, result.steps, result.stop ? result.stop->step : 0})) {
    return fmt::format("the run ended before its step, {}", start);
  }
  if (fault.target.site == Site::checkpoint && !fault.trigger.is_intermittent())
    return "no checkpoint was written from its step on";
  if (replaced_first) return "its node was replaced first";
  return fault.trigger.is_intermittent() ? "no draw chose it"
                                         : "an alarm ended the step before its site was reached";
}

// A delay, for one, has no value to change.
bool changed_nothing(const Fault& fault, const FaultTally& tally) {
  const bool has_values =
      !fault.defect || fault.defect->has_targets() || *fault.defect->quantity() != '\0';
  return has_values && tally.changed == 0;
}

}  // namespace

std::span<const Fault> entry_of(const std::vector<Fault>& faults, int fault) {
  const auto [first, last] = std::equal_range(
      faults.begin(), faults.end(), faults[fault],
      [](const Fault& left, const Fault& right) { return left.entry < right.entry; });
  return {first, last};
}

void for_each_entry(const RunConfig& config, const RunResult& result,
                    FunctionRef<void(const Fault&, int ranks, const FaultTally&)> tell) {
  for (int first = 0; first < std::ssize(config.faults);) {
    const Fault& fault = config.faults[first];
    const auto ranks = fault.link ? 1 : static_cast<int>(entry_of(config.faults, first).size());
    FaultTally sum;
    for (const FaultTally& tally : std::span(result.tallies).subspan(first, ranks)) {
      sum.firings += tally.firings;
      sum.changed += tally.changed;
    }
    tell(fault, ranks, sum);
    first += ranks;
  }
}

std::string account_of(const Fault& fault, const FaultTally& tally, const RunResult& result) {
  if (tally.firings == 0) return "never fired: " + why_never_fired(fault, result);
  if (fault.link && fault.link->errors) {
    return fmt::format("{} in {} on the link from rank {}: {}", counted(tally.changed, "wrong bit"),
                       counted(tally.firings, "step"), fault.rank,
                       fault.link->errors->description());
  }
  const std::string fired = tally.firings == 1 ? "once" : counted(tally.firings, "time");
  if (changed_nothing(fault, tally)) return fmt::format("fired {} and changed nothing", fired);
  if (fault.defect && !fault.defect->has_targets()) return "fired " + fired;
  return fmt::format("fired {} and changed {}", fired, counted(tally.changed, "value"));
}

std::string describe_symptom(const Symptom& symptom) {
  return fmt::format("{} {}{}", symptom.name, format_measure(symptom.value),
                     symptom.control && symptom.name != "latency"
                         ? fmt::format(" (control {})", format_measure(*symptom.control))
                         : "");
}

std::vector<std::string> idle_faults(const RunConfig& config, const RunResult& result) {
  std::vector<std::string> idle;
  for_each_entry(config, result, [&](const Fault& fault, int /*ranks*/, const FaultTally& sum) {
    if (sum.firings == 0 || changed_nothing(fault, sum))
      idle.push_back(fmt::format("fault {} {}", fault.entry, account_of(fault, sum, result)));
  });
  return idle;
}

std::vector<std::string> unmet_expectations(const RunResult& result) {
  std::vector<std::string> complaints;
  for (const Expectation& expectation : result.expectations) {
    if (!expectation.met()) complaints.push_back(expectation.complaint());
  }
  return complaints;
}

}  // namespace ringfault
