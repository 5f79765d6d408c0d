#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ringfault/analysis/scored_campaign.hpp"

namespace ringfault::analysis {

// What one threshold does on one half.
struct CurvePoint {
  static CurvePoint of(const ScoredCampaign& campaign, std::size_t check, double threshold,
                       Half half);

  double threshold = 0;
  std::int64_t false_alarms = 0, clean_steps = 0;
  std::int64_t detected = 0, trials = 0;
  std::optional<double> median_latency;
};

// The ROC and latency curve, on the reporting half, by rising threshold.
std::vector<CurvePoint> curve_of(const ScoredCampaign& campaign, std::size_t check);

struct ThresholdChoice {
  enum class Basis : std::uint8_t {
    // A healthy score cannot be above it.
    guaranteed,
    measured,
    // From the tail of the fault-free scores.
    extrapolated,
    // The fault-free scores are too few or all alike, so it is the campaign's own.
    unchanged,
  };

  double threshold = 0;
  Basis basis = Basis::guaranteed;
  // How many times rarer the allowed alarms are than one in all the fault-free scores.
  double beyond_data = 0;
};

// The lowest threshold that healthy scores, given in rising order, pass in this share of steps.
// `unkept` more lie below them.
ThresholdChoice threshold_for(std::span<const double> scores, double share,
                              std::int64_t unkept = 0);

// The same for a check, on the choosing half. `alarms_per_step` is of a job the campaign's size.
ThresholdChoice choose_threshold(const StoredCheck& check, double alarms_per_step);

}  // namespace ringfault::analysis
