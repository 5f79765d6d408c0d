// Blame is withdrawn when a fault shows on a second device, and stands when it does not.
#include <fmt/core.h>

#include "ringfault/testing/matchers.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

RunResult run_with_scope(const std::string& keys, int seed, Changes changes = {}) {
  changes.insert(changes.begin(),
                 {fmt::format("seed={}", seed), "train.steps=60", "checks={replay={every=1}}",
                  faults({"tensor='ln_f.bias', bit=22, lifetime='intermittent', " + keys})});
  return run_tiny(changes);
}

TEST(Race, DrawsAnewInEachExecutionOnAnyDevice) {
  const RunResult result =
      run_with_scope("scope='race', probability=0.2", 1, {"recovery.enabled=false"});
  std::set<std::pair<Step, Rank>> own, audited;
  for (const Injection& hit : result.injections)
    (hit.audit ? audited : own).emplace(hit.step, hit.work_of);
  EXPECT_EQ(result.tallies.size(), 4) << "without a rank, it is in every rank's work";
  EXPECT_NEAR(own.size(), 48, 4 * std::sqrt(240 * 0.2 * 0.8));
  EXPECT_LT(std::ranges::count_if(own, [&](const auto& hit) { return audited.contains(hit); }),
            own.size() * 2 / 3)
      << "an audit would repeat every firing of scope = software";
  const RunResult once = run_tiny({"recovery.enabled=false", "checks={replay={every=1}}",
                                   faults({"scope='race', rank=1, step=5"})});
  EXPECT_EQ(once.tallies.at(0).firings, 1);
}

// The first two alarms name one tensor on two nodes, and no retest makes either fault fire.
TEST(Race, AGpuThatSeldomErrsIsReplacedOnceItStandsOut) {
  std::vector<std::string> both;
  for (int step = 10; step <= 100; step += 10) {
    both.push_back(
        fmt::format("site='activation', tensor='lm_head', kind='set', value=9, rank={}, step={}",
                    step == 10 ? 5 : 1, step));
  }
  const Changes job{"cluster.nodes=32",   "cluster.spare_nodes=2", "train.steps=100",
                    "recovery.retests=2", "model.width=4",         "model.context=2",
                    "checks={matmul={}}"};
  Changes changes = job;
  changes.push_back(faults(both));
  const RunResult result = run_tiny(changes);
  EXPECT_THAT(result.alarms.at(1).nodes, IsEmpty()) << "it looks like a race at first";
  EXPECT_THAT(result.lost_nodes(), ElementsAre(1));
  EXPECT_EQ(result.damage, Damage::none);

  // The same alarms from the ranks' work go on with the spares.
  for (std::string& fault : both) fault += ", scope='race'";
  changes.back() = faults(both);
  EXPECT_THAT(run_tiny(changes).lost_nodes(), IsEmpty());
}

TEST(Race, CostsNoNodeWhileTheSameFaultInAGpuCostsThatNode) {
  int races = 0;
  for (int seed = 1; seed <= 6; ++seed) {
    SCOPED_TRACE(seed);
    for (const char* where : {"rank=2, probability=0.04", "ranks='all', probability=0.01"}) {
      const RunResult race = run_with_scope(std::string("scope='race', ") + where, seed);
      std::int64_t firings = 0;
      for (const FaultTally& tally : race.tallies) firings += tally.firings;
      if (firings < 3) continue;
      ++races;
      EXPECT_THAT(race, testing::AllOf(matchers::LosesNoNode(), matchers::ClearsTheHardware()));
      EXPECT_EQ(race.damage, Damage::none);
    }
    const RunResult gpu = run_with_scope("rank=2, probability=0.04", seed);
    EXPECT_THAT(gpu.lost_nodes(), ElementsAre(2));
    EXPECT_EQ(gpu.damage, Damage::none);
  }
  EXPECT_GE(races, 9);
}

TEST(Race, ARankThatGoesWrongOnTheSpareTooNeverMakesItsNodeStandOut) {
  int with_many_alarms = 0;
  for (int seed = 1; seed <= 8; ++seed) {
    const RunResult race =
        run_with_scope("scope='race', site='reduced', rank=2, probability=0.04", seed,
                       {"train.steps=200", "checks={fingerprint={every=1}}"});
    with_many_alarms += race.alarms.size() >= 6 ? 1 : 0;
    EXPECT_THAT(race.lost_nodes(), IsEmpty()) << seed;
  }
  EXPECT_GE(with_many_alarms, 4);
}

// Neither fault can be made to repeat, and the second is in the work that the spare took over.
const std::string kTwiceInOneRanksWork = faults(
    {"scope='race', rank=2, step=5, kind='nan'", "scope='race', rank=2, step=15, kind='nan'"});

TEST(Race, TheFirstNodeIsGivenBackAndServesAsASpare) {
  std::string three = kTwiceInOneRanksWork;
  three.insert(three.size() - 1, ", {rank=0, step=25, kind='nan', lifetime='permanent'}");
  const RunResult result = run_tiny({three});
  ASSERT_EQ(result.recoveries.size(), 3);
  EXPECT_THAT(result.recoveries[0].nodes, ElementsAre(2));
  EXPECT_THAT(result.recoveries[1].given_back, ElementsAre(Field(&Withdrawal::node, 2)));
  EXPECT_THAT(result.alarms.at(0).nodes, IsEmpty());
  EXPECT_THAT(result.alarms.at(0).cleared_nodes, ElementsAre(2));
  EXPECT_THAT(result.recoveries[2].spares, ElementsAre(2)) << "a proven fault still costs its node";
  EXPECT_THAT(result.lost_nodes(), ElementsAre(0));
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Race, AResumedRunRemembersTheFirstSightingAndForgetsTheSuspect) {
  const Scratch scratch;
  const RunOptions resume{.resume = true, .machines = {"a", "b", "c", "d", "e"}};
  const auto run_to = [&](int steps) {
    return run_tiny({kTwiceInOneRanksWork, "train.checkpoint_dir=" + scratch.path("kept"),
                     fmt::format("train.steps={}", steps)},
                    1, resume);
  };
  EXPECT_THAT(run_to(10).lost_nodes(), ElementsAre(2));
  EXPECT_THAT(run_to(20).lost_nodes(), IsEmpty());
  // Machine c is a spare again, which a job refuses of a machine that it still suspects.
  EXPECT_EQ(run_to(30).resumed_at, 20);
}

TEST(Race, OnlyTheDisputedStepIsDoneAgainAndRetriesDoNotRunOut) {
  const RunResult result =
      run_with_scope("scope='race', probability=0.05", 1, {"recovery.max_retries=1"});
  EXPECT_EQ(result.steps, 60);
  ASSERT_GT(result.recoveries.size(), 10);
  EXPECT_EQ(result.recoveries.back().resumed_from, result.recoveries.back().step - 1);
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Race, ABadGpuBehindItStillStandsOut) {
  const RunResult result = run_tiny(
      {"train.steps=150", "checks={replay={every=1}}",
       faults({"scope='race', rank=0, step=2, bit=22", "scope='race', rank=0, step=4, bit=22",
               "rank=3, step=10, tensor='ln_f.bias', bit=22, lifetime='intermittent', "
               "probability=0.1"})});
  EXPECT_THAT(result.recoveries.at(1).given_back, ElementsAre(Field(&Withdrawal::node, 0)));
  EXPECT_THAT(result.lost_nodes(), ElementsAre(3));
}

TEST(Race, InACollectiveOrOnTwoNodesItLetsTheJobFinish) {
  const std::vector<Changes> jobs{
      {"checks={reduce={}}", faults({"scope='race', site='bucket', bit=28, probability=0.02, "
                                     "lifetime='intermittent'"})},
      {"cluster.nodes=2", "cluster.gpus_per_node=2", "checks={replay={every=1}}",
       faults({"scope='race', tensor='ln_f.bias', bit=22, probability=0.02, "
               "lifetime='intermittent'"})}};
  for (Changes job : jobs) {
    job.push_back("train.steps=150");
    const RunResult result = run_tiny(job);
    EXPECT_GT(result.alarms.size(), 4) << "more than max_retries";
    EXPECT_EQ(result.steps, 150);
    EXPECT_THAT(result, matchers::LosesNoNode());
  }
}

std::string in_one_tensor(const std::string& keys) {
  return "tensor='ln_f.bias', bit=22, lifetime='intermittent', " + keys;
}

TEST(Blame, TwoBadGpusWithOneSymptomAreNoRace) {
  for (int seed = 1; seed <= 4; ++seed) {
    const RunResult result =
        run_tiny({fmt::format("seed={}", seed), "train.steps=90", "cluster.spare_nodes=2",
                  "checks={replay={every=2}}",
                  faults({in_one_tensor("rank=0, step=5, probability=0.3"),
                          in_one_tensor("rank=2, step=45, probability=0.3")})});
    EXPECT_THAT(result.lost_nodes(), ElementsAre(0, 2)) << seed;
    EXPECT_EQ(result.damage, Damage::none) << seed;
  }
}

TEST(Blame, ARaceInTheAuditThatFindsABadGpuCostsNoSecondNode) {
  const RunResult result = run_tiny(
      {"cluster.nodes=6", "cluster.spare_nodes=2", "checks={replay={every=10}}",
       faults({"rank=0, step=10, bit=22, lifetime='permanent'",
               "scope='race', rank=3, step=10, bit=22", "scope='race', rank=3, step=20, bit=22"})});
  EXPECT_THAT(result.lost_nodes(), ElementsAre(0));
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Blame, AFaultOnAllGpusButTheSpareCostsNoNode) {
  const RunResult result = run_with_scope("ranks='all', probability=0.05", 1, {"train.steps=30"});
  EXPECT_GT(result.alarms.size(), 2);
  EXPECT_EQ(result.steps, 30);
  EXPECT_THAT(result, matchers::LosesNoNode());
}

TEST(Blame, OneAlarmNeverTakesMostNodes) {
  const RunResult result = run_tiny(
      {"checks={seal={}}", faults({"site='optimizer', kind='zero', ranks=[0, 1, 3], step=11"})});
  EXPECT_THAT(result.alarms.at(0).cleared_nodes, ElementsAre(0, 1, 3));
  EXPECT_THAT(result, matchers::LosesNoNode());
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Blame, ALinkThatCorruptsDataCostsItsSender) {
  for (const std::string phase : {"gather", "reduce"}) {
    for (const char* nodes : {"cluster.nodes=3", "cluster.nodes=5"}) {
      const RunResult result =
          run_tiny({nodes, "checks={reduce={}, fingerprint={every=1}}",
                    faults({"site='link', layer='switch', rank=1, tensor='wte.weight', kind='set', "
                            "value=9, step=14, lifetime='permanent', phase='" +
                            phase + "'"})});
      EXPECT_THAT(result.lost_nodes(), ElementsAre(1)) << phase << nodes;
      EXPECT_EQ(result.damage, Damage::none);
    }
  }
}

TEST(Blame, ALinkThatCorruptsDataNowAndThenCostsItsSender) {
  for (int seed = 1; seed <= 3; ++seed) {
    const RunResult result =
        run_tiny({fmt::format("seed={}", seed), "train.steps=100", "checks={fingerprint={every=1}}",
                  faults({"site='link', layer='switch', rank=1, tensor='wte.weight', kind='set', "
                          "value=9, lifetime='intermittent', probability=0.1, phase='gather'"})});
    EXPECT_THAT(result.lost_nodes(), ElementsAre(1)) << seed;
  }
}

TEST(Recovery, AnAlarmWithoutBlameAlsoGoesBackBeforeTheFirstCorruptedStep) {
  // The audit of step 10 is clean, and two nodes cannot tell whose work is wrong in step 20.
  const RunResult result =
      run_tiny({"cluster.nodes=2", "checks={replay={every=10}}",
                faults({"rank=1, step=4, bit=22", "rank=1, step=20, bit=22"})});
  EXPECT_THAT(result.alarms.at(0).nodes, IsEmpty());
  EXPECT_EQ(result.recoveries.at(0).suspect_from, 4);
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Recovery, ABadGpuThatCannotBeBlamedCostsNoSoundCheckpoint) {
  for (const char* nodes : {"cluster.nodes=1", "cluster.nodes=2"}) {
    const RunResult result =
        run_tiny({nodes, "checks={nonfinite={}}",
                  faults({"rank=0, step=25, kind='nan', lifetime='permanent'"})});
    EXPECT_THAT(result.recoveries, testing::Each(Field(&Rollback::resumed_from, 20))) << nodes;
    EXPECT_EQ(result.recoveries.size(), 3) << nodes;
  }
}

TEST(Recovery, EveryCheckRunsInTheLastStep) {
  const RunResult result = run_tiny({"train.steps=29", "checks={fingerprint={every=20}}",
                                     faults({"site='weight', step=25, bit=20"})});
  EXPECT_EQ(result.alarms.at(0).step, 29);
  EXPECT_EQ(result.damage, Damage::none);
}

}  // namespace
}  // namespace ringfault::test
