#include <ringfault/testing/matchers.hpp>

#include <iostream>

#include "largest_element.hpp"

namespace {

using ringfault::Damage;
using ringfault::Scenario;
using namespace ringfault::matchers;

Scenario small_job() {
  static const Scenario scenario = [] {
    ringfault::add_check("largest", LargestElement::read);
    return Scenario::parse(R"(
        model = { layers = 1, width = 32, heads = 2, context = 16 }
        train = { steps = 30, checkpoint_every = 10 }
        checks = { largest = { threshold = 10 }, nonfinite = {} })");
  }();
  return scenario;
}

Scenario with_a_huge_element() {
  return small_job().with(
      "faults=[{rank = 2, step = 15, kind = 'set', value = 1e9, lifetime = 'permanent'}]");
}

TEST(Largest, IsQuietWithoutAFault) {
  EXPECT_THAT(small_job().run(), IsQuiet());
}

TEST(Largest, NamesABadGpuAtOnce) {
  const ringfault::RunResult result = with_a_huge_element().run();
  EXPECT_THAT(result, Fires("largest").Within(0).Blaming({2}));
  EXPECT_THAT(result, HasDamage(Damage::none));
}

TEST(Largest, CostsNoNodeForASoftwareDefect) {
  const ringfault::RunResult result = with_a_huge_element().with("faults.0.scope=software").run();
  EXPECT_THAT(result,
              testing::AllOf(Fires("largest").Blaming({}), ClearsTheHardware(), LosesNoNode()));
}

TEST(Largest, WorksOnCuda) {
  const Scenario on_cuda =
      with_a_huge_element().with("cluster.device=any-cuda").with("train.steps=1");
  EXPECT_THAT(on_cuda.with("faults.0.step=1").with("recovery.enabled=false").run(),
              Fires("largest"));
}

// `ringfault thresholds largest.h5` and `ringfault report` then read what this writes.
TEST(Largest, CatchesFlipsOfTheTopExponentBitThatNonfiniteMisses) {
  const ringfault::CampaignScores scores =
      small_job()
          .with("campaign={trials = 60, sites = ['gradient'], bits = [30], horizon = 5}")
          .with("campaign.clean_steps=300")
          .campaign("largest.h5");
  const ringfault::Coverage largest = scores.coverage("largest", "gradient");
  std::cout << "largest catches " << largest.detected << " of " << largest.trials << '\n';
  EXPECT_GT(largest.at_least, scores.coverage("nonfinite", "gradient").at_most);
  EXPECT_EQ(largest.blamed_wrong, 0);
  EXPECT_EQ(scores.false_alarms("largest"), 0);
}

}  // namespace
