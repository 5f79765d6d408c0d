#include "ringfault/analysis/chosen_thresholds.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/statistics.hpp"

namespace ringfault::analysis {
namespace {

// Up to three digits, so that what is pasted is what was reported. Ratios start at 1.
double rounded_up(double threshold, const StoredCheck& check) {
  const bool is_ratio = check.kind == "statistical" && check.threshold_key == "threshold";
  if (is_ratio) threshold = std::max(threshold, 1.0);
  if (check.threshold_key == "tolerance" && check.kind != "exact")
    threshold = std::clamp(threshold, 1e-12, 1.0);
  if (threshold == 0) return 0;
  const double near = std::stod(fmt::format("{:.2e}", std::min(threshold, 1e300)));
  return near >= threshold ? near
                           : std::stod(fmt::format(
                                 "{:.2e}", near + std::pow(10, std::floor(std::log10(near)) - 2)));
}

}  // namespace

ChosenThresholds::ChosenThresholds(const std::vector<StoredCheck>& checks, int ranks,
                                   const Budget& wanted)
    : budget(wanted) {
  // A job's false alarms grow with its ranks, and the checks that can have any share the budget.
  const auto sharers = std::ranges::count(checks, "statistical", &StoredCheck::kind);
  const double steps_a_month = std::chrono::days(30) / budget.step_time;
  alarms_per_step =
      budget.alarms_a_month / steps_a_month / (budget.gpus / ranks) / std::max<double>(1, sharers);
  for (const StoredCheck& check : checks) {
    ThresholdChoice& choice = choices.emplace_back(choose_threshold(check, alarms_per_step));
    choice.threshold = rounded_up(choice.threshold, check);
  }
}

nlohmann::ordered_json ChosenThresholds::json_of_budget() const {
  return {{"alarms_a_month", budget.alarms_a_month},
          {"gpus", budget.gpus},
          {"step_seconds", budget.step_time.count()},
          {"alarms_per_step", alarms_per_step},
          {"checks", nlohmann::ordered_json::array()}};
}

const char* name_of(ThresholdChoice::Basis basis) {
  constexpr std::array kBases{"guaranteed", "measured", "extrapolated", "unchanged"};
  return kBases.at(static_cast<std::size_t>(basis));
}

void note_basis(const StoredCheck& check, const ThresholdChoice& choice, const char* source,
                std::vector<std::string>& notes) {
  if (choice.basis == ThresholdChoice::Basis::extrapolated) {
    notes.push_back(
        fmt::format("the threshold of {} is extrapolated: the budget allows {:.2g} alarms in the "
                    "fault-free steps that it was chosen on",
                    check.name, 1 / choice.beyond_data));
  } else if (choice.basis == ThresholdChoice::Basis::unchanged) {
    notes.push_back(fmt::format(
        "{} has too few different fault-free scores to choose by, and keeps the {}'s threshold",
        check.name, source));
  }
}

std::string table_line(const StoredCheck& check, const ThresholdChoice& choice) {
  const std::string threshold =
      check.kind == "exact" ? "" : fmt::format(", {} = {}", check.threshold_key, choice.threshold);
  return fmt::format("{} = {{ every = {}{}{} }}\n", check.name, check.every, threshold,
                     check.settings);
}

nlohmann::ordered_json rate_of(std::int64_t count, std::int64_t among) {
  const Interval interval = wilson_interval(static_cast<double>(count), static_cast<double>(among));
  return {interval.low, interval.high};
}

}  // namespace ringfault::analysis
