#pragma once

#include <optional>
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

}  // namespace ringfault::analysis
