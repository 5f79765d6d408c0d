#include <fmt/core.h>

#include <algorithm>

#include "ringfault/analysis/chosen_thresholds.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::analysis {
namespace {

StoredCheck stored_check_of(const ObservedScores& job, const ObservedScores::Scored& scored) {
  StoredCheck check{scored.check};
  check.settings = job.settings_of(scored.check);
  for (const Half half : {kChoosing, kReporting}) {
    check.clean_scores.at(half) = scored.halves.at(half).largest;
    check.unkept.at(half) = scored.halves.at(half).count - std::ssize(check.clean_scores.at(half));
  }
  return check;
}

// A score that cannot be told from a fault's would raise a threshold past that fault.
void note_suspects(const ObservedScores::Scored& scored, std::vector<std::string>& notes) {
  if (scored.above_threshold == 0) return;
  notes.push_back(
      fmt::format("{} was above the job's own threshold in {}; rule out a real fault before you "
                  "take those steps to be healthy",
                  scored.check.name, counted(scored.above_threshold, "step")));
  if (scored.unbounded > 0)
    notes.back() += fmt::format(
        ". In {} its score was not finite, which no threshold allows, and those are left out",
        with_commas(scored.unbounded));
}

nlohmann::ordered_json json_of_observed(const StoredCheck& check, double threshold,
                                        std::vector<std::string>& notes) {
  const std::vector<double>& scores = check.clean_scores[kReporting];
  const std::int64_t alarms = scores.end() - std::ranges::upper_bound(scores, threshold);
  const std::int64_t steps = (std::ssize(scores) + check.unkept[kReporting]) * check.every;
  const bool may_be_more = alarms == std::ssize(scores) && check.unkept[kReporting] > 0;
  nlohmann::ordered_json interval = rate_of(alarms, steps);
  if (may_be_more) {
    interval[1] = rate_of(alarms + check.unkept[kReporting], steps)[1];
    notes.push_back(check.name + " may have more false alarms than the scores that were kept");
  }
  return {{"false_alarms", alarms}, {"clean_steps", steps}, {"false_alarm_interval", interval}};
}

}  // namespace

nlohmann::ordered_json analyse_thresholds(const ObservedScores& job, const std::string& name,
                                          const Budget& budget) {
  if (job.steps == 0 || job.checks.empty()) throw InputError(name + ": has no scores yet");
  std::vector<std::string> notes{
      "a job's own scores do not tell what a threshold detects; a campaign does"};
  std::vector<StoredCheck> checks;
  for (const ObservedScores::Scored& scored : job.checks) {
    if (!budget.checks.empty() && std::ranges::count(budget.checks, scored.check.name) == 0)
      continue;
    checks.push_back(stored_check_of(job, scored));
    note_suspects(scored, notes);
  }
  for (const std::string& wanted : budget.checks) {
    if (std::ranges::count(checks, wanted, &StoredCheck::name) == 0)
      throw InputError(fmt::format("{}: has no scores of a check '{}'", name, wanted));
  }
  const ChosenThresholds chosen(checks, job.ranks, budget);
  nlohmann::ordered_json json = chosen.json_of_budget();
  std::string table = "[checks]\n";
  std::vector<std::size_t> all;
  for (std::size_t i = 0; i < checks.size(); ++i) {
    json["checks"].push_back(chosen.json_of_check(i));
    json["checks"].back().update(json_of_observed(checks[i], chosen.threshold(i), notes));
    chosen.note_basis(i, "job", notes);
    json["set"]["checks"].push_back(checks[i].name);
    table += chosen.table_line(i);
    all.push_back(i);
  }
  json["set"].update(chosen.json_of_alarms(all));
  json["set"]["table"] = table;
  json.update({{"observed_steps", job.steps}, {"ranks", job.ranks}, {"notes", notes}});
  return json;
}

}  // namespace ringfault::analysis
