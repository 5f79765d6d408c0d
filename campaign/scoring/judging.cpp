#include "ringfault/campaign/scoring/judging.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace ringfault {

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
      notes.push_back(fmt::format(
          "{} has too little history to judge the first {} of {} steps, which lowers its "
          "coverage and its false alarms",
          checks[i].name, blind, baseline.steps));
  }
}

}  // namespace ringfault
