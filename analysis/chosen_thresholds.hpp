#pragma once

#include "ringfault/analysis/threshold_curve.hpp"
#include "ringfault/analysis/thresholds.hpp"

// What thresholds from a campaign and from a job's own scores have in common.
namespace ringfault::analysis {

struct ChosenThresholds {
  // `ranks` is of the job that made the scores.
  ChosenThresholds(const std::vector<StoredCheck>& checks, int ranks, const Budget& wanted);

  nlohmann::ordered_json json_of_budget() const;

  Budget budget;
  double alarms_per_step;
  // By check.
  std::vector<ThresholdChoice> choices;
};

const char* name_of(ThresholdChoice::Basis basis);
// `source` is what made the scores.
void note_basis(const StoredCheck& check, const ThresholdChoice& choice, const char* source,
                std::vector<std::string>& notes);
// Of a [checks] table.
std::string table_line(const StoredCheck& check, const ThresholdChoice& choice);
// Wilson's interval.
nlohmann::ordered_json rate_of(std::int64_t count, std::int64_t among);

}  // namespace ringfault::analysis
