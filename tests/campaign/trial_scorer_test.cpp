#include "ringfault/campaign/scoring/trial_scorer.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace ringfault::test {
namespace {

// The fault is on rank 0, and the fault-free norm is 8.
double loudness_of(const std::vector<double>& own, double reduced) {
  CampaignRecord trial;
  const BaselineAlarms none;
  TrialScorer scorer(trial, {}, none, {0});
  scorer.add_own_norms(own, 8);
  scorer.add_reduced_norm(reduced);
  return trial.loudness;
}

TEST(TrialScorer, LoudnessComparesANormWithTheLowerMedianOfThePeers) {
  EXPECT_EQ(loudness_of({12, 5, 2, 9, 3}, 1), 4);
  EXPECT_EQ(loudness_of({1, 2, 2}, 10), 5);
  EXPECT_EQ(loudness_of({6, NAN, 2}, 1), 3);
  EXPECT_EQ(loudness_of({4}, 4), 0.5);
  EXPECT_EQ(loudness_of({0, 0}, 0), 0);
  EXPECT_EQ(loudness_of({1, 0}, 0), HUGE_VAL);
  EXPECT_EQ(loudness_of({1, 1}, NAN), HUGE_VAL);
}

TEST(TrialScorer, AnAlarmThatTheFaultFreeRunHasTooDetectsNothing) {
  CampaignRecord trial{.step = 10, .steps = 5};
  const BaselineAlarms baseline{{10, "norm"}};
  TrialScorer scorer(trial, {"replay", "norm"}, baseline, {2});
  scorer.add_alarm({10, "norm", {2}});
  scorer.add_alarm({11, "norm", {3}, true});
  scorer.add_alarm({13, "norm", {2}});
  const CheckRecord& norm = trial.checks[1];
  EXPECT_EQ(norm.alarms, 2);
  EXPECT_EQ(norm.latency, 1);
  EXPECT_EQ(norm.confirmed_latency, 3);
  EXPECT_EQ(norm.blamed_right, 1);
  EXPECT_EQ(norm.blamed_wrong, 1);
  EXPECT_EQ(trial.checks[0].latency, -1);
}

}  // namespace
}  // namespace ringfault::test
