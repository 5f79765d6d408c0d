#include "ringfault/recover/policy/rollback_risk.hpp"

#include <cmath>
#include <random>

#include "support/runs.hpp"

namespace ringfault::test {
namespace {

// A firing has an earlier one with odds of 10 to 1, if a check catches one in 11. The gap between
// two firings is geometric.
TEST(RollbackRisk, IsTheClosedFormOnceTheRateIsKnown) {
  const double odds = 10 * std::pow(0.9, 40);
  EXPECT_NEAR(risk_of_earlier_firing({2000, 200, 40, 100'000, 10}), odds / (1 + odds), 0.01);
  EXPECT_NEAR(clean_steps_needed(0.1, 10, odds / (1 + odds)), 40, 1e-9);
  EXPECT_EQ(risk_of_earlier_firing({.clean = 40, .unknown = 0}), 0);
}

// Faults of many rates begin at any step, and run until a check catches one firing. Where the
// firings of the last 60 steps are known, the risks must add up to the cases with an earlier one.
TEST(RollbackRisk, IsCalibratedOnSimulatedFaults) {
  constexpr Step kSteps = 2000, kKnown = 60, kEvery = 9;
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp)
  std::uniform_real_distribution<double> uniform;
  double expected = 0;
  int earlier = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const double rate = std::pow(10, -3 * uniform(random));
    std::vector<Step> firings;
    bool caught = false;
    for (Step step = 1 + static_cast<Step>(kSteps * uniform(random)); step <= kSteps && !caught;
         ++step) {
      if (uniform(random) >= rate) continue;
      firings.push_back(step);
      caught = uniform(random) < 1.0 / (kEvery + 1);
    }
    if (!caught) continue;
    const Step alarm = firings.back(), reached = std::max<Step>(0, alarm - kKnown);
    const auto first = std::ranges::upper_bound(firings, reached);
    expected += risk_of_earlier_firing(
        {alarm - *first, firings.end() - first - 1, *first - 1 - reached, reached, kEvery});
    earlier += first != firings.begin() ? 1 : 0;
  }
  EXPECT_GT(earlier, 500);
  EXPECT_NEAR(expected, earlier, 0.1 * earlier);
}

// Nothing is replayed here. An audit in every tenth step passes unless the fault fires in that
// step, and the rollback goes back past three audits.
TEST(RollbackRisk, IsCalibratedWhereOnlyAuditsAreKnownToBeClean) {
  constexpr Step kSteps = 2000, kEvery = 10, kAudits = 3, kRetests = 20;
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp)
  std::uniform_real_distribution<double> uniform;
  double expected = 0;
  int earlier = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const double rate = std::pow(10, -3 * uniform(random));
    Step first = 0, alarm = 0;
    for (Step step = 1 + static_cast<Step>(kSteps * uniform(random)); step <= kSteps && alarm == 0;
         ++step) {
      if (uniform(random) >= rate) continue;
      if (first == 0) first = step;
      if (step % kEvery == 0) alarm = step;
    }
    const Step checkpoint = alarm - kAudits * kEvery;
    if (checkpoint <= 0) continue;
    const Step failures = std::binomial_distribution<Step>(kRetests, rate)(random);
    expected += risk_of_earlier_firing({kRetests, failures, kAudits, checkpoint, kEvery, kEvery});
    earlier += first <= checkpoint ? 1 : 0;
  }
  EXPECT_GT(earlier, 500);
  EXPECT_NEAR(expected, earlier, 0.1 * earlier);
}

TEST(RollbackRisk, AJobThatKeepsTooFewCheckpointsIsWarnedAtTheStart) {
  const auto notes = [](const char* keep) {
    Document document = Document::parse("train.steps = 1000");
    document.set(keep);
    return RunConfig::read(document).training.notes;
  };
  EXPECT_THAT(notes("train.keep_checkpoints=25"), testing::IsEmpty());
  EXPECT_THAT(notes("train.keep_checkpoints=3"),
              testing::ElementsAre(testing::HasSubstr("the kept checkpoints span 60 steps")));
}

}  // namespace
}  // namespace ringfault::test
