// Short jobs that reach all code that runs on several threads. `make tsan` looks for races in them.
#include "ringfault/testing/scenario.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

constexpr const char* kChecksOfTensors =
    "checks={nonfinite={}, replay={every=3}, fingerprint={every=2}, seal={}, reduce={}, matmul={}, "
    "norm={}, loss={}, megatron={window=5}, moments={}, update={}}";

Scenario short_scenario() {
  Scenario scenario = Scenario::parse("");
  for (const std::string& change : tiny_model()) scenario = scenario.with(change);
  return scenario.with(kChecksOfTensors)
      .with("train.steps=8")
      .with("train.checkpoint_every=2")
      .with("train.bucket_size=5KB")
      .with("data.held_out_sequences=2");
}

TEST(Threads, FaultsOnSeveralRanksAtOnceAreInjectedAsOnOneThread) {
  std::vector<std::string> tables{"site='link', layer='wire', rank=1, step=3, bit=12"};
  for (const char* site :
       {"activation", "backward", "gradient", "reduced", "weight", "optimizer"}) {
    tables.push_back(std::string("ranks='all', step=3, bit=12, lifetime='permanent', site='") +
                     site + "'");
  }
  const Scenario scenario = short_scenario().with(faults(tables)).with("recovery.enabled=false");
  const RunResult one = scenario.run(1), four = scenario.run(4);
  ASSERT_EQ(four.tallies.size(), 1 + 4 * 6);
  for (const FaultTally& tally : four.tallies) EXPECT_GT(tally.firings, 0);
  EXPECT_EQ(four.injections.size(), one.injections.size());
  EXPECT_EQ(four.alarms.size(), one.alarms.size());
  EXPECT_EQ(four.final_state.fingerprint, one.final_state.fingerprint);
}

TEST(Threads, ARecoveryEndsOnTheFaultFreeBits) {
  const RunResult result = short_scenario()
                               .with("cluster.gpus_per_node=2")
                               .with("recovery.retests=2")
                               .with(faults({"rank=4, step=5, bit=22, lifetime='permanent'"}))
                               .run(4);
  EXPECT_THAT(result.lost_nodes(), testing::ElementsAre(2));
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Threads, ACampaignScoresItsTrialsAsOnOneThread) {
  const Scenario scenario = short_scenario().with(
      "campaign={trials=8, horizon=3, clean_steps=8, cost_steps=0, sites=['gradient']}");
  const Coverage one = scenario.campaign({}, 1).coverage("replay", "gradient");
  const Coverage three = scenario.campaign({}, 3).coverage("replay", "gradient");
  EXPECT_GT(three.trials, 0);
  EXPECT_EQ(three.trials, one.trials);
  EXPECT_EQ(three.detected, one.detected);
}

}  // namespace
}  // namespace ringfault::test
