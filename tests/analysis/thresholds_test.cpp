#include <gtest/gtest.h>

#include <cmath>

#include "ringfault/analysis/check_set.hpp"
#include "ringfault/analysis/threshold_curve.hpp"

namespace ringfault::test {
namespace {

using Basis = analysis::ThresholdChoice::Basis;

// The quantiles of a distribution in which a share x^-4 lies above x.
std::vector<double> power_law(int count) {
  std::vector<double> scores;
  for (int above = count; above > 0; --above)
    scores.push_back(std::pow((above - 0.5) / count, -0.25));
  return scores;
}

TEST(Thresholds, AreQuantilesWithinTheDataAndSayWhenTheyLeaveIt) {
  const std::vector<double> scores = power_law(10'000);
  const analysis::ThresholdChoice within = analysis::threshold_for(scores, 1e-2);
  EXPECT_EQ(within.basis, Basis::measured);
  EXPECT_NEAR(within.threshold, std::sqrt(10), 0.01);
  const analysis::ThresholdChoice beyond = analysis::threshold_for(scores, 1e-8);
  EXPECT_EQ(beyond.basis, Basis::extrapolated);
  EXPECT_NEAR(beyond.threshold, 100, 2);
  EXPECT_NEAR(beyond.beyond_data, 1e4, 1e-6);
}

TEST(Thresholds, ABoundIsKeptWhateverTheBudget) {
  std::vector<double> scores = power_law(1000);
  for (double& score : scores) score /= 100;
  const analysis::StoredCheck check{.kind = "bound", .clean_scores = {scores}};
  EXPECT_EQ(analysis::choose_threshold(check, 1e-9).threshold, 1);
  EXPECT_EQ(analysis::choose_threshold(check, 0.1).threshold, 1);
}

TEST(Thresholds, ScoresThatAreAllAlikeLeaveTheCampaignsOwn) {
  const analysis::StoredCheck check{
      .kind = "statistical", .threshold = 1e-5, .clean_scores = {std::vector(1000, 0.0)}};
  EXPECT_EQ(analysis::choose_threshold(check, 1e-9).threshold, 1e-5);
}

TEST(Thresholds, TheCheapestSetIsNotTheGreedyOne) {
  // Check 0 finds four of six trials for 3. Checks 1 and 2 find three each for 2.5.
  const std::vector<analysis::CheckSet> trials{0b011, 0b011, 0b010, 0b101, 0b101, 0b100};
  const std::vector<double> costs{3, 2.5, 2.5};
  EXPECT_EQ(analysis::cheapest_set(trials, costs, 1), 0b110);
  EXPECT_EQ(analysis::cheapest_set(trials, costs, 0.6), 0b001);
  EXPECT_EQ(analysis::cheapest_set(trials, costs, 0.5), 0b010);
  EXPECT_EQ(analysis::cheapest_set(std::vector<analysis::CheckSet>{0b000, 0b110}, costs, 1), 0b010);
}

}  // namespace
}  // namespace ringfault::test
