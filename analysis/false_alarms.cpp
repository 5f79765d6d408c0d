#include "ringfault/analysis/false_alarms.hpp"

#include <algorithm>
#include <cmath>

#include "ringfault/detect/catalog/catalog.hpp"

namespace ringfault::analysis {
namespace {

constexpr std::size_t kFewestScores = 100;
// Fewer alarms than this say little about their rate.
constexpr double kFewestExceedances = 10;
constexpr double kNormal95 = 1.959963984540054;

// A quantile of the mean of `count` exponential values of mean 1, by Wilson and Hilferty.
double mean_of_exponentials(double count, double deviations) {
  return std::pow(1 - 1 / (9 * count) + deviations / (3 * std::sqrt(count)), 3);
}

}  // namespace

// The index is Hill's estimate: the mean logarithm of the largest scores over the foot. Under a
// power law each of those logarithms is exponential, which gives the interval.
HealthyScores::HealthyScores(std::vector<double> sorted, std::int64_t unkept)
    : sorted_(std::move(sorted)), count_(static_cast<double>(std::ssize(sorted_) + unkept)) {
  if (sorted_.size() < kFewestScores) return;
  const auto size =
      std::min(std::ssize(sorted_) - 1,
               static_cast<std::int64_t>(std::max(kFewestExceedances, std::sqrt(count_))));
  const double foot = *(sorted_.end() - size - 1);
  // Scores that hardly vary say nothing of a tail.
  if (foot <= 0 || !std::isfinite(sorted_.back()) ||
      *(sorted_.end() - static_cast<int>(kFewestExceedances)) == sorted_.back())
    return;
  const auto count = static_cast<double>(size);
  double index = 0;
  for (const double score : std::span(sorted_).last(size)) index += std::log(score / foot) / count;
  tail_ = {foot,
           count,
           {index,
            {index / mean_of_exponentials(count, kNormal95),
             index / mean_of_exponentials(count, -kNormal95)}}};
}

HealthyScores HealthyScores::of(const StoredCheck& check) {
  std::vector<double> all;
  std::ranges::merge(check.clean_scores[kChoosing], check.clean_scores[kReporting],
                     std::back_inserter(all));
  return HealthyScores(std::move(all), check.unkept[kChoosing] + check.unkept[kReporting]);
}

bool HealthyScores::can_count(double share) const {
  return share * count_ >= kFewestExceedances - 1e-9;
}

std::int64_t HealthyScores::count_above(double threshold) const {
  return sorted_.end() - std::ranges::upper_bound(sorted_, threshold);
}

Estimate HealthyScores::share_above(double threshold) const {
  const auto above = static_cast<double>(count_above(threshold));
  Estimate counted{above > 0 ? above / count_ : 0, wilson_interval(above, count_)};
  // The scores that were not kept may pass it too.
  if (above == static_cast<double>(sorted_.size())) counted.interval.high = 1;
  if (above > 0 || !tail_) return counted;
  const auto fitted = [&](double in_tail, double index) {
    return std::min(counted.interval.high, in_tail * std::pow(threshold / tail_->foot, -1 / index));
  };
  const Interval in_tail = wilson_interval(tail_->size, count_);
  return {fitted(tail_->size / count_, tail_->index.value),
          {fitted(in_tail.low, tail_->index.interval.low),
           fitted(in_tail.high, tail_->index.interval.high)}};
}

Estimate HealthyScores::threshold_for(double share) const {
  const auto passed_by = [&](double scores) {
    return sorted_[sorted_.size() - 1 -
                   static_cast<std::size_t>(
                       std::clamp(scores, 0.0, static_cast<double>(sorted_.size() - 1)))];
  };
  const double allowed = std::min(share, 1.0) * count_;
  if (can_count(share) || !tail_) {
    const Interval likely = wilson_interval(allowed, count_);
    return {passed_by(allowed), {passed_by(likely.high * count_), passed_by(likely.low * count_)}};
  }
  const auto fitted = [&](double in_tail, double index) {
    return std::max(passed_by(allowed), tail_->foot * std::pow(in_tail / share, index));
  };
  const Interval in_tail = wilson_interval(tail_->size, count_);
  return {fitted(tail_->size / count_, tail_->index.value),
          {fitted(in_tail.low, tail_->index.interval.low),
           fitted(in_tail.high, tail_->index.interval.high)}};
}

FalseAlarms FalseAlarms::of(const StoredCheck& check, double threshold, double size) {
  const HealthyScores scores = HealthyScores::of(check);
  const bool seen = scores.count_above(threshold) > 0;
  const bool cleared = definition_of(check.name).clears_its_alarms && !check.blamed_a_healthy_node;
  const bool by_design = check.kind == "exact" || (check.kind == "bound" && threshold >= 1);
  if (by_design && !seen) return {{}, cleared, "none by design"};
  const auto in_job = [size](double share) { return -std::expm1(size * std::log1p(-share)); };
  const Estimate share = scores.share_above(threshold);
  const char* unseen = scores.has_tail() ? "extrapolated" : "unknown";
  return {{in_job(share.value), {in_job(share.interval.low), in_job(share.interval.high)}},
          cleared,
          seen ? "counted" : unseen,
          by_design};
}

void MonthlyAlarms::add(const FalseAlarms& check, Step every) {
  const double runs = steps_ / static_cast<double>(every);
  all_.value += runs * check.chance.value;
  all_.interval.low += runs * check.chance.interval.low;
  all_.interval.high += runs * check.chance.interval.high;
  cleared_ += check.cleared ? runs * check.chance.value : 0;
}

nlohmann::ordered_json MonthlyAlarms::to_json() const {
  return {{"false_alarms_a_month", all_.value},
          {"false_alarms_a_month_interval", {all_.interval.low, all_.interval.high}},
          {"cleared_alarms_a_month", cleared_},
          {"confirmation_cost", cleared_ / steps_}};
}

}  // namespace ringfault::analysis
