#include "ringfault/analysis/threshold_curve.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace ringfault::analysis {

CurvePoint CurvePoint::of(const ScoredCampaign& campaign, std::size_t check, double threshold,
                          Half half) {
  const std::vector<double>& clean = campaign.checks[check].clean_scores[half];
  std::vector<Step> latencies;
  for (const CampaignRecord& trial : campaign.trials[half]) {
    if (const auto latency = campaign.latency(trial, check, threshold))
      latencies.push_back(*latency);
  }
  CurvePoint point{threshold, clean.end() - std::ranges::upper_bound(clean, threshold),
                   campaign.clean_steps[half], std::ssize(latencies),
                   std::ssize(campaign.trials[half])};
  if (latencies.empty()) return point;
  std::ranges::sort(latencies);
  point.median_latency =
      static_cast<double>(latencies[(latencies.size() - 1) / 2] + latencies[latencies.size() / 2]) /
      2;
  return point;
}

// Thresholds close in on the largest healthy score by halves, and then leave it by doublings.
std::vector<CurvePoint> curve_of(const ScoredCampaign& campaign, std::size_t check) {
  const StoredCheck& stored = campaign.checks[check];
  const std::vector<double>& clean = stored.clean_scores[kReporting];
  std::set<double> thresholds{stored.threshold};
  for (std::size_t above = clean.size() / 2; above > 0; above /= 2)
    thresholds.insert(clean[clean.size() - above]);
  std::erase_if(thresholds, [](double threshold) { return !std::isfinite(threshold); });
  const double top = *thresholds.rbegin();
  for (int doublings = 1; top > 0 && doublings <= 10; ++doublings)
    thresholds.insert(std::ldexp(top, doublings));
  std::vector<CurvePoint> curve;
  curve.reserve(thresholds.size());
  for (const double threshold : thresholds)
    curve.push_back(CurvePoint::of(campaign, check, threshold, kReporting));
  return curve;
}

}  // namespace ringfault::analysis
