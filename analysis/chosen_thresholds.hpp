#pragma once

#include "ringfault/analysis/false_alarms.hpp"
#include "ringfault/analysis/thresholds.hpp"

// What thresholds from a campaign and from a job's own scores have in common.
namespace ringfault::analysis {

struct ThresholdChoice {
  enum class Basis : std::uint8_t {
    // The check compares bits, so it has no threshold to choose.
    exact,
    // The worst case of rounding.
    bound,
    measured,
    // From the tail of the fault-free scores.
    extrapolated,
    // The fault-free scores cannot place one, so it is the one that they were made with.
    unchanged,
  };

  // On the choosing half. `alarms_per_step` is of a job as large as the one that made the scores.
  static ThresholdChoice of(const StoredCheck& check, double alarms_per_step);

  double threshold = 0;
  Basis basis = Basis::exact;
  // Of the threshold that meets the budget. An `unchanged` one has it if it was too wide to use.
  std::optional<Interval> interval;
  // How many times rarer the allowed alarms are than one in all the fault-free scores.
  double beyond_data = 0;
};

class ChosenThresholds {
 public:
  // `ranks` is of the job that made the scores, and `checks` must outlive this.
  ChosenThresholds(const std::vector<StoredCheck>& checks, int ranks, const Budget& budget);

  double threshold(std::size_t check) const { return choices_[check].threshold; }
  bool is_for_the_budget(std::size_t check) const {
    return choices_[check].basis != ThresholdChoice::Basis::unchanged;
  }
  // In the budget's job.
  const FalseAlarms& false_alarms(std::size_t check) const { return false_alarms_[check]; }

  nlohmann::ordered_json json_of_budget() const;
  nlohmann::ordered_json json_of_check(std::size_t check) const;
  // The MonthlyAlarms of these checks.
  nlohmann::ordered_json json_of_alarms(const std::vector<std::size_t>& checks) const;
  // `source` is what made the scores.
  void note_basis(std::size_t check, const char* source, std::vector<std::string>& notes) const;
  // Of a [checks] table.
  std::string table_line(std::size_t check) const;

 private:
  const std::vector<StoredCheck>& checks_;
  Budget budget_;
  double alarms_per_step_, cleared_a_month_;
  std::vector<ThresholdChoice> choices_;
  std::vector<FalseAlarms> false_alarms_;
};

// Wilson's interval.
nlohmann::ordered_json rate_of(std::int64_t count, std::int64_t among);

}  // namespace ringfault::analysis
