#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <vector>

#include "ringfault/analysis/scored_campaign.hpp"

// The one model of false alarms, which `thresholds` and `plan` share. docs/campaigns.md derives
// it.
namespace ringfault::analysis {

inline constexpr double kMonthSeconds = 30 * 86400;

struct Estimate {
  double value = 0;
  Interval interval;
};

// A check's scores in fault-free steps. Beyond the largest, their tail is taken to be a power law.
class HealthyScores {
 public:
  // `sorted` is in rising order, and `unkept` more scores lie below those.
  explicit HealthyScores(std::vector<double> sorted, std::int64_t unkept = 0);
  // Of both halves.
  static HealthyScores of(const StoredCheck& check);

  // Whether there are enough different scores to fit the tail.
  bool has_tail() const { return tail_.has_value(); }
  // Whether so many scores pass such a threshold that it needs no fit.
  bool can_count(double share) const;
  std::int64_t count_above(double threshold) const;

  // The share of healthy scores that pass the threshold.
  Estimate share_above(double threshold) const;
  // The lowest threshold that this share of them passes. It needs a tail.
  Estimate threshold_for(double share) const;

 private:
  // The `size` largest scores lie above `foot`. Of those, a share (t / foot)^(-1 / index) passes t.
  struct Tail {
    double foot, size;
    Estimate index;
  };

  std::vector<double> sorted_;
  double count_;
  std::optional<Tail> tail_;
};

// What one check does in a healthy job, of any size.
struct FalseAlarms {
  // `size` is the job's GPUs over the ranks that made the scores. Each GPU adds its own alarms.
  static FalseAlarms of(const StoredCheck& check, double threshold, double size);

  // That one run of the check raises an alarm, on any GPU.
  Estimate chance;
  // A replay on the next node then clears the alarm, so it costs one step and no rollback.
  bool cleared = false;
  // "none by design", "counted", "extrapolated", or "unknown" for too few scores.
  const char* basis = "unknown";
  // It raised alarms although its design rules them out, as an exact `replay` does on a stack that
  // does not repeat its bits.
  bool noisy = false;

  bool is_known() const { return std::string_view(basis) != "unknown"; }
};

// The false alarms of a table of checks, in 30 days of steps.
class MonthlyAlarms {
 public:
  explicit MonthlyAlarms(double step_seconds) : steps_(kMonthSeconds / step_seconds) {}

  void add(const FalseAlarms& check, Step every);
  // `false_alarms_a_month` with its interval, the `cleared_alarms_a_month` among those, and
  // `confirmation_cost`, the share that clearing them adds to a step.
  nlohmann::ordered_json to_json() const;

 private:
  double steps_;
  Estimate all_;
  double cleared_ = 0;
};

}  // namespace ringfault::analysis
