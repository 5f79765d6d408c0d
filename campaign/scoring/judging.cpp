#include "ringfault/campaign/scoring/judging.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ringfault {

void count_alarm(const JudgedAlarm& alarm, const std::vector<Node>& faulty, CheckRecord& check) {
  const bool right = std::ranges::all_of(
      alarm.blamed, [&](Node node) { return std::ranges::count(faulty, node) > 0; });
  check.blamed_wrong += right ? 0 : 1;
  if (alarm.also_without_the_fault) return;
  check.blamed_right += right && !alarm.blamed.empty() ? 1 : 0;
  // After a rollback a bad GPU can raise one in an earlier step.
  const Step latency = std::max<Step>(0, alarm.since);
  if (check.alarms++ == 0) check.latency = latency;
  if (check.confirmed_latency < 0 && !alarm.cleared) check.confirmed_latency = latency;
}

StepTimeRatio median_ratio(std::vector<double> ratios) {
  const std::size_t pairs = ratios.size();
  std::ranges::sort(ratios);
  // The order statistics that hold a median with 95% confidence.
  const auto count = static_cast<double>(pairs);
  const auto outer = static_cast<std::size_t>(
      std::max(0.0, std::floor((count - 1.96 * std::sqrt(count) - 1) / 2)));
  return {(ratios[(pairs - 1) / 2] + ratios[pairs / 2]) / 2,
          {ratios[outer], ratios[pairs - 1 - outer]}};
}

void note_blind_starts(const std::vector<CheckOutline>& checks, const CampaignRecord& baseline,
                       std::vector<std::string>& notes) {
  for (std::size_t i = 0; i < checks.size(); ++i) {
    const std::vector<double>& scores = baseline.checks[i].scores;
    const Step blind =
        std::ranges::find_if_not(scores, [](double score) { return std::isnan(score); }) -
        scores.begin();
    if (blind >= checks[i].every && 10 * blind > baseline.steps)
      notes.push_back(
          fmt::format("{} has nothing to go by in the first {} of {} steps, which lowers its "
                      "coverage and its false alarms",
                      checks[i].name, blind, baseline.steps));
  }
}

}  // namespace ringfault
