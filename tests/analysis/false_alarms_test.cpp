#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "ringfault/analysis/chosen_thresholds.hpp"
#include "ringfault/core/random.hpp"

namespace ringfault::test {
namespace {

using Basis = analysis::ThresholdChoice::Basis;

// The quantiles of a distribution in which a share x^-power lies above x.
std::vector<double> power_law(int count, double power = 4) {
  std::vector<double> scores;
  for (int above = count; above > 0; --above)
    scores.push_back(std::pow((above - 0.5) / count, -1 / power));
  return scores;
}

analysis::StoredCheck check_with(std::vector<double> scores, const char* name = "norm") {
  return {{.name = name, .kind = "statistical", .threshold = 5}, std::nullopt, {std::move(scores)}};
}

TEST(Thresholds, AreQuantilesWithinTheDataAndSayWhenTheyLeaveIt) {
  const auto check = check_with(power_law(10'000));
  const auto within = analysis::ThresholdChoice::of(check, 1e-2);
  EXPECT_EQ(within.basis, Basis::measured);
  EXPECT_NEAR(within.threshold, std::sqrt(10), 0.02);
  const auto beyond = analysis::ThresholdChoice::of(check, 1e-8);
  EXPECT_EQ(beyond.basis, Basis::extrapolated);
  EXPECT_NEAR(beyond.threshold, 100, 2);
  EXPECT_NEAR(beyond.beyond_data, 1e4, 1e-6);
}

TEST(Thresholds, OneThatCouldLieAnywhereIsNotGiven) {
  const auto choice = analysis::ThresholdChoice::of(check_with(power_law(500, 1.5)), 1e-9);
  EXPECT_EQ(choice.basis, Basis::unchanged);
  EXPECT_EQ(choice.threshold, 5);
}

TEST(Thresholds, ABoundIsKeptWhateverTheBudget) {
  std::vector<double> scores = power_law(1000);
  for (double& score : scores) score /= 100;
  const analysis::StoredCheck check{{.kind = "bound"}, std::nullopt, {scores}};
  EXPECT_EQ(analysis::ThresholdChoice::of(check, 1e-9).threshold, 1);
  EXPECT_EQ(analysis::ThresholdChoice::of(check, 0.1).threshold, 1);
}

TEST(Thresholds, ScoresThatAreAllAlikeLeaveTheCampaignsOwn) {
  EXPECT_EQ(analysis::ThresholdChoice::of(check_with(std::vector(1000, 0.0)), 1e-9).threshold, 5);
}

// A share 1e-8 of these scores lies above 100.
TEST(FalseAlarms, TheIntervalsOfAnExtrapolationHoldTheTruth) {
  int thresholds = 0, shares = 0;
  for (int sample = 0; sample < 100; ++sample) {
    RandomSequence random(RandomStream(1, Purpose::sampling), sample, 0);
    std::vector<double> scores(1000);
    for (double& score : scores) score = std::exp(random.exponential() / 4);
    std::ranges::sort(scores);
    const analysis::HealthyScores healthy(scores);
    const Interval threshold = healthy.threshold_for(1e-8).interval;
    const Interval share = healthy.share_above(100).interval;
    thresholds += threshold.low <= 100 && 100 <= threshold.high ? 1 : 0;
    shares += share.low <= 1e-8 && 1e-8 <= share.high ? 1 : 0;
  }
  EXPECT_GE(thresholds, 93);
  EXPECT_GE(shares, 93);
}

TEST(FalseAlarms, GrowWithTheGpusAndAClearedOneCostsAStep) {
  // 16 of these 10,000 scores are above 5.
  const auto norm = analysis::FalseAlarms::of(check_with(power_law(10'000)), 5, 100);
  const double chance = 1 - std::pow(1 - 0.0016, 100);
  EXPECT_NEAR(norm.chance.value, chance, 1e-12);
  analysis::MonthlyAlarms month(86400);
  month.add(norm, 2);
  month.add(analysis::FalseAlarms::of(check_with(power_law(10'000), "replay"), 5, 100), 3);
  EXPECT_NEAR(month.to_json()["false_alarms_a_month"], (15 + 10) * chance, 1e-9);
  EXPECT_NEAR(month.to_json()["confirmation_cost"], chance / 2, 1e-9);
}

TEST(FalseAlarms, AreUnknownWithoutScoresUnlessTheDesignRulesThemOut) {
  const auto unknown = analysis::FalseAlarms::of(check_with({}), 5, 100);
  EXPECT_FALSE(unknown.is_known());
  EXPECT_EQ(unknown.chance.interval.high, 1);
  analysis::StoredCheck exact{{.kind = "exact"}};
  EXPECT_EQ(analysis::FalseAlarms::of(exact, 0, 100).chance.interval.high, 0);
  exact.clean_scores[0] = {0, 0, 1};
  EXPECT_TRUE(analysis::FalseAlarms::of(exact, 0, 100).noisy);
}

}  // namespace
}  // namespace ringfault::test
