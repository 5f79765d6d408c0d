#include "ringfault/analysis/threshold_curve.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace ringfault::analysis {
namespace {

constexpr std::size_t kFewestScores = 100;
// Fewer alarms than this say little about their rate.
constexpr double kFewestExceedances = 10;

}  // namespace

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

// Beyond the data the tail is taken to be a power law, which errs high for any lighter one. Its
// index is Hill's estimate from the largest scores.
ThresholdChoice threshold_for(std::span<const double> scores, double share, std::int64_t unkept) {
  using enum ThresholdChoice::Basis;
  const auto kept = static_cast<double>(scores.size());
  const double count = kept + static_cast<double>(unkept);
  const double allowed = std::min(share * count, kept - 1);
  if (allowed >= kFewestExceedances)
    return {scores[scores.size() - 1 - static_cast<std::size_t>(allowed)], measured};
  const auto tail = scores.last(
      static_cast<std::size_t>(std::min(kept - 1, std::max(kFewestExceedances, std::sqrt(count)))));
  const double foot = scores[scores.size() - 1 - tail.size()];
  double spread = 0;
  for (const double score : tail)
    spread += std::log(score / foot) / static_cast<double>(tail.size());
  const double fitted =
      foot > 0 ? foot * std::pow(static_cast<double>(tail.size()) / allowed, spread) : 0;
  return {std::max(fitted, scores[scores.size() - 1 - static_cast<std::size_t>(allowed)]),
          extrapolated, 1 / allowed};
}

ThresholdChoice choose_threshold(const StoredCheck& check, double alarms_per_step) {
  using enum ThresholdChoice::Basis;
  const std::vector<double>& scores = check.clean_scores[kChoosing];
  if (check.kind == "exact") return {0, guaranteed};
  // These blame without a second opinion, so nothing below the bound is safe.
  if (check.kind == "bound") return {1, guaranteed};
  // Scores that hardly vary say nothing of a tail.
  if (scores.size() < kFewestScores ||
      scores[scores.size() - kFewestScores / 10] == scores.back() ||
      scores[scores.size() - kFewestScores / 10] == 0)
    return {check.threshold, unchanged};
  return threshold_for(scores, alarms_per_step * static_cast<double>(check.every),
                       check.unkept[kChoosing]);
}

}  // namespace ringfault::analysis
