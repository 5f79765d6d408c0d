#include "ringfault/campaign/scoring/trial_scorer.hpp"

#include <algorithm>
#include <cmath>

namespace ringfault {

TrialScorer::TrialScorer(CampaignRecord& trial, std::vector<std::string> checks,
                         const BaselineAlarms& baseline, std::vector<Node> faulty)
    : trial_(trial), checks_(std::move(checks)), baseline_(baseline), faulty_(std::move(faulty)) {
  trial.checks.assign(checks_.size(), {std::vector<double>(trial.steps, NAN)});
}

void TrialScorer::add_score(Step step, std::size_t check, double score) {
  if (step >= trial_.step) trial_.checks.at(check).scores.at(step - trial_.step) = score;
}

void TrialScorer::add_alarm(const TrialAlarm& alarm) {
  const auto name = std::ranges::find(checks_, alarm.check);
  // Only the campaign's checks are scored.
  if (name == checks_.end()) return;
  CheckRecord& check = trial_.checks[name - checks_.begin()];
  const bool right = std::ranges::all_of(
      alarm.blamed, [&](Node node) { return std::ranges::count(faulty_, node) > 0; });
  check.blamed_wrong += right ? 0 : 1;
  if (baseline_.contains({alarm.step, alarm.check})) return;
  check.blamed_right += right && !alarm.blamed.empty() ? 1 : 0;
  // After a rollback, a bad GPU can raise an alarm in a step before the fault's.
  const Step latency = std::max<Step>(0, alarm.step - trial_.step);
  if (check.alarms++ == 0) check.latency = latency;
  if (check.confirmed_latency < 0 && !alarm.cleared) check.confirmed_latency = latency;
}

void TrialScorer::replace_receiver(Node node, Node spare) {
  if (faulty_.size() > 1 && faulty_.back() == node) faulty_.back() = spare;
}

void TrialScorer::add_own_norms(std::vector<double> by_rank, double fault_free) {
  std::ranges::replace_if(
      by_rank, [](double norm) { return std::isnan(norm); }, HUGE_VAL);
  // A run that has shrunk may lack the fault's rank.
  const auto faulty = by_rank.begin() + std::min(trial_.rank, std::ssize(by_rank) - 1);
  const double own = *faulty;
  by_rank.erase(faulty);
  std::ranges::sort(by_rank);
  usual_norm_ = by_rank.empty() ? fault_free : by_rank[(by_rank.size() - 1) / 2];
  add_norm(own);
}

void TrialScorer::add_norm(double norm) {
  if (norm == 0) return;
  trial_.loudness = std::max(trial_.loudness, std::isfinite(norm) ? norm / usual_norm_ : HUGE_VAL);
}

void count_false_alarm(const std::vector<Node>& blamed, CheckRecord& check) {
  ++check.alarms;
  check.blamed_wrong += blamed.empty() ? 0 : 1;
}

}  // namespace ringfault
