#include "ringfault/analysis/chosen_thresholds.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/core/json_number.hpp"
#include "ringfault/detect/catalog/catalog.hpp"

namespace ringfault::analysis {
namespace {

// A threshold whose interval spans more than this factor is a guess.
constexpr double kWidestInterval = 10;
// The share of a job's time that may go to clearing alarms, unless the budget counts those.
constexpr double kConfirmationShare = 0.001;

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

ThresholdChoice ThresholdChoice::of(const StoredCheck& check, double alarms_per_step) {
  if (check.kind == "exact") return {0, Basis::exact};
  // These blame without a second opinion, so nothing below the bound is safe.
  if (check.kind == "bound") return {1, Basis::bound};
  const HealthyScores scores(check.clean_scores[kChoosing], check.unkept[kChoosing]);
  if (!scores.has_tail()) return {check.threshold, Basis::unchanged};
  const double share = alarms_per_step * static_cast<double>(check.every);
  const auto [threshold, interval] = scores.threshold_for(share);
  if (scores.can_count(share)) return {rounded_up(threshold, check), Basis::measured, interval};
  const auto count = std::ssize(check.clean_scores[kChoosing]) + check.unkept[kChoosing];
  const double beyond_data = 1 / (share * static_cast<double>(count));
  if (interval.high > kWidestInterval * interval.low)
    return {check.threshold, Basis::unchanged, interval, beyond_data};
  // A tolerance below the given one would save no time, and a false alarm there costs a rollback.
  const double least = check.threshold_key == "tolerance" ? check.threshold : 0;
  if (interval.high <= least) return {check.threshold, Basis::unchanged, interval, beyond_data};
  // False alarms are rated on all the scores, whose tail may be heavier than this half's.
  const HealthyScores all = HealthyScores::of(check);
  const Estimate rated = all.has_tail() ? all.threshold_for(share) : Estimate();
  return {rounded_up(std::max({threshold, rated.value, least}), check), Basis::extrapolated,
          rated.value > threshold ? rated.interval : interval, beyond_data};
}

// A job's false alarms grow with its ranks, and the checks that can have any share the budget.
ChosenThresholds::ChosenThresholds(const std::vector<StoredCheck>& checks, int ranks,
                                   const Budget& budget)
    : checks_(checks), budget_(budget) {
  const auto sharers = std::ranges::count(checks, "statistical", &StoredCheck::kind);
  const double steps_a_month = kMonthSeconds / budget.step_time.count();
  const double size = budget.gpus / ranks;
  const auto per_step = [&](double a_month) {
    return a_month / steps_a_month / size / std::max<double>(1, sharers);
  };
  alarms_per_step_ = per_step(budget.alarms_a_month.value_or(1));
  cleared_a_month_ = budget.alarms_a_month.value_or(kConfirmationShare * steps_a_month);
  for (const StoredCheck& check : checks) {
    const bool cleared =
        definition_of(check.name).clears_its_alarms && !check.blamed_a_healthy_node;
    choices_.push_back(
        ThresholdChoice::of(check, cleared ? per_step(cleared_a_month_) : alarms_per_step_));
    false_alarms_.push_back(FalseAlarms::of(check, choices_.back().threshold, size));
  }
}

nlohmann::ordered_json ChosenThresholds::json_of_budget() const {
  return {{"alarms_a_month", budget_.alarms_a_month.value_or(1)},
          {"cleared_alarms_a_month",
           budget_.alarms_a_month ? nlohmann::ordered_json() : json_number(cleared_a_month_)},
          {"gpus", budget_.gpus},
          {"step_seconds", budget_.step_time.count()},
          {"alarms_per_step", alarms_per_step_},
          {"checks", nlohmann::ordered_json::array()}};
}

nlohmann::ordered_json ChosenThresholds::json_of_check(std::size_t check) const {
  constexpr std::array kBases{"exact", "bound", "measured", "extrapolated", "unchanged"};
  const ThresholdChoice& choice = choices_[check];
  nlohmann::ordered_json json{{"check", checks_[check].name},
                              {"every", checks_[check].every},
                              {"threshold", json_number(choice.threshold)},
                              {"threshold_interval", nullptr},
                              {"basis", kBases.at(static_cast<std::size_t>(choice.basis))},
                              {"beyond_data", choice.beyond_data},
                              {"false_alarm_basis", false_alarms_[check].basis}};
  if (choice.interval && choice.basis != ThresholdChoice::Basis::unchanged)
    json["threshold_interval"] = {choice.interval->low, choice.interval->high};
  json.update(json_of_alarms({check}));
  return json;
}

nlohmann::ordered_json ChosenThresholds::json_of_alarms(
    const std::vector<std::size_t>& checks) const {
  MonthlyAlarms alarms(budget_.step_time.count());
  for (const std::size_t i : checks) alarms.add(false_alarms_[i], checks_[i].every);
  return alarms.to_json();
}

void ChosenThresholds::note_basis(std::size_t check, const char* source,
                                  std::vector<std::string>& notes) const {
  const ThresholdChoice& choice = choices_[check];
  const std::string& name = checks_[check].name;
  if (choice.basis != ThresholdChoice::Basis::unchanged) return;
  if (!choice.interval) {
    notes.push_back(
        fmt::format("{} has too few different fault-free scores to choose a threshold from, so it "
                    "keeps the {}'s threshold",
                    name, source));
  } else if (choice.interval->high > choice.threshold) {
    notes.push_back(
        fmt::format("{} keeps the {}'s threshold, since the threshold for this budget could lie "
                    "anywhere from {:.3g} "
                    "to {:.3g}; more fault-free steps would narrow that",
                    name, source, choice.interval->low, choice.interval->high));
  }
}

std::string ChosenThresholds::table_line(std::size_t check) const {
  const StoredCheck& stored = checks_[check];
  const std::string limit = stored.kind == "exact"
                                ? ""
                                : fmt::format(", {} = {}", stored.threshold_key, threshold(check));
  return fmt::format("{} = {{ every = {}{}{} }}\n", stored.name, stored.every, limit,
                     stored.settings);
}

nlohmann::ordered_json rate_of(std::int64_t count, std::int64_t among) {
  const Interval interval = wilson_interval(static_cast<double>(count), static_cast<double>(among));
  return {interval.low, interval.high};
}

}  // namespace ringfault::analysis
