#include "ringfault/run/run_result.hpp"

#include <algorithm>

#include "ringfault/run/teardown/teardown_config.hpp"

namespace ringfault {

FaultStatus status_of(const FaultTally& tally) {
  if (tally.firings == 0) return FaultStatus::never_fired;
  return tally.changed == 0 ? FaultStatus::changed_nothing : FaultStatus::changed;
}

std::string name_of(FaultStatus status) {
  if (status == FaultStatus::never_fired) return "never_fired";
  return status == FaultStatus::changed ? "changed" : "changed_nothing";
}

std::string Expectation::complaint() const {
  return (key.starts_with("control.") ? "" : "expect.") + key + " is not met: expected " +
         expected + ", got " + actual;
}

bool RunResult::meets_expectations() const {
  return std::all_of(expectations.begin(), expectations.end(),
                     [](const Expectation& expectation) { return expectation.met(); });
}

const Alarm* RunResult::first_alarm() const {
  if (alarms.empty()) return nullptr;
  const auto standing =
      std::ranges::find_if(alarms, [](const Alarm& alarm) { return !alarm.finding.cleared; });
  return standing != alarms.end() ? &*standing : &alarms.front();
}

std::optional<Step> RunResult::latency() const {
  const auto first = std::ranges::find_if(injections, [&](const Injection& injection) {
    return kept_by_control.empty() || !kept_by_control[injection.fault];
  });
  // The teardown's is in seconds.
  if (alarms.empty() || first == injections.end() || first_alarm()->check == TeardownConfig::kCheck)
    return std::nullopt;
  const Step steps_between = first_alarm()->step - first->step;
  // An alarm that comes first is not about the fault.
  return steps_between >= 0 ? std::optional(steps_between) : std::nullopt;
}

std::vector<Node> RunResult::lost_nodes() const {
  std::vector<Node> nodes;
  const auto apply = [&](const auto& answer) {
    for (const Withdrawal& withdrawal : answer.given_back) {
      // After a restart, several machines can have had one number.
      const auto lost = std::ranges::find(nodes, withdrawal.node);
      if (lost != nodes.end()) nodes.erase(lost);
    }
    nodes.insert(nodes.end(), answer.nodes.begin(), answer.nodes.end());
  };
  std::ranges::for_each(recoveries, apply);
  if (stop) apply(*stop);
  std::ranges::sort(nodes);
  return nodes;
}

Hardware RunResult::hardware() const {
  if (alarms.empty()) return Hardware::unsuspected;
  if (std::ranges::any_of(alarms, [](const Alarm& alarm) { return !alarm.nodes.empty(); }))
    return Hardware::blamed;
  return first_alarm()->finding.blame.hardware_cleared ? Hardware::cleared : Hardware::undecided;
}

const std::vector<std::string>& hardware_names() {
  static const std::vector<std::string> names{"unsuspected", "blamed", "cleared", "undecided"};
  return names;
}

const std::string& name_of(Hardware hardware) {
  return hardware_names()[static_cast<std::size_t>(hardware)];
}

double StepRecord::loss() const {
  double total = 0;
  for (const Readings& rank : readings) total += rank.loss;
  return total / static_cast<double>(readings.size());
}

}  // namespace ringfault
