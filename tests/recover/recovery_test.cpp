#include <fmt/core.h>

#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using testing::ElementsAre;

TEST(Recovery, EndsOnTheFaultFreeBitsFromEverySite) {
  for (const char* precision : {"model.precision=fp32", "model.precision=bf16"}) {
    const FinalState clean = run_tiny({precision, "checks={}"}).final_state;
    for (const char* site :
         {"activation", "backward", "gradient", "reduced", "weight", "optimizer"}) {
      SCOPED_TRACE(site);
      // Rank 0 is the one whose replica is checkpointed.
      const RunResult result = run_tiny(
          {precision, faults({fmt::format("site='{}', rank=0, step=15, kind='set', value=2, "
                                          "lifetime='permanent'",
                                          site)})});
      ASSERT_EQ(result.recoveries.size(), 1);
      EXPECT_THAT(result.recoveries[0].nodes, ElementsAre(0));
      EXPECT_EQ(result.recoveries[0].resumed_from, 10);
      EXPECT_EQ(result.final_state.fingerprint, clean.fingerprint);
      EXPECT_EQ(result.final_state.optimizer_fingerprint, clean.optimizer_fingerprint);
      EXPECT_EQ(result.damage, Damage::none);
    }
  }
}

TEST(Recovery, PassesOverCheckpointsInsideTheSuspectWindow) {
  const RunResult result = run_tiny({"train.checkpoint_every=4", "train.keep_checkpoints=1",
                                     faults({"step=11, lifetime='permanent', bit=25"})});
  EXPECT_EQ(result.recoveries.at(0).step, 20);
  EXPECT_EQ(result.recoveries.at(0).suspect_from, 11);
  EXPECT_EQ(result.recoveries.at(0).resumed_from, 8);
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Recovery, ReportsTheLossesOfTheStepsThatStand) {
  const RunResult clean = run_tiny({"train.checkpoint_every=25"});
  for (const char* fault :
       {"site='activation', kind='set', value=50, lifetime='permanent'", "step=28, kind='nan'"}) {
    const RunResult recovered = run_tiny({"train.checkpoint_every=25", faults({fault})});
    EXPECT_EQ(recovered.recoveries.size(), 1);
    EXPECT_EQ(recovered.first_loss, clean.first_loss);
    EXPECT_EQ(recovered.final_loss, clean.final_loss);
  }
}

TEST(Recovery, TakesSparesInOrderAndThenStops) {
  const RunResult result = run_tiny(
      {"cluster.spare_nodes=2", faults({"rank=2, step=3, kind='nan'", "rank=0, step=13, kind='nan'",
                                        "rank=1, step=23, kind='nan'"})});
  ASSERT_EQ(result.recoveries.size(), 2);
  EXPECT_THAT(result.recoveries[0].spares, ElementsAre(4));
  EXPECT_THAT(result.recoveries[1].spares, ElementsAre(5));
  EXPECT_EQ(result.stop.value_or(Stop{}).reason, "node 1 must be replaced, and no spare is left");
  EXPECT_EQ(result.steps, 22);
  EXPECT_EQ(result.damage, Damage::fatal);
}

TEST(Recovery, WithoutBlameRetriesABoundedNumberOfTimes) {
  const RunResult result =
      run_tiny({"recovery.max_retries=5",
                faults({"step=15, kind='nan', scope='software', lifetime='permanent'"})});
  ASSERT_EQ(result.recoveries.size(), 5);
  for (const Rollback& rollback : result.recoveries) {
    EXPECT_EQ(rollback.step, 15);
    EXPECT_THAT(rollback.nodes, testing::IsEmpty());
  }
  EXPECT_EQ(result.stop.value_or(Stop{}).cause, Stop::Cause::out_of_retries);
  EXPECT_EQ(result.damage, Damage::fatal);
}

TEST(Recovery, KeepsAFolderOfCheckpointsBoundedAndRollsBackFromIt) {
  const Scratch scratch;
  const Changes changes{"train.checkpoint_dir=" + scratch.path("kept"), "train.checkpoint_every=5",
                        "train.keep_checkpoints=2", faults({"step=12, lifetime='permanent'"})};
  const RunResult result = run_tiny(changes);
  EXPECT_EQ(result.recoveries.at(0).resumed_from, 10);
  EXPECT_EQ(result.damage, Damage::none);
  EXPECT_THAT(scratch.names("kept"),
              ElementsAre("step-00000000.safetensors", "step-00000025.safetensors",
                          "step-00000030.safetensors"));

  scratch.write("kept/step-notes.safetensors", "mine");
  EXPECT_THAT(refusal_of([&] { run_tiny(changes); }),
              testing::HasSubstr("already holds checkpoints"));
  run_tiny(changes, 1, {.overwrite = Overwrite::allow});
  EXPECT_EQ(scratch.read("kept/step-notes.safetensors"), "mine");
}

TEST(Recovery, KeepsTheCheckpointThatEachCheckCouldNeed) {
  const RunResult result = run_tiny({"train.checkpoint_every=1", "train.keep_checkpoints=2",
                                     "checks={replay={every=10}, fingerprint={every=100}}",
                                     faults({"step=12, lifetime='permanent'"})});
  EXPECT_EQ(result.recoveries.at(0).resumed_from, 10);
}

TEST(Recovery, ARunThatStopsAfterARollbackReportsTheLossWhereItStands) {
  const RunResult stopped =
      run_tiny({"cluster.nodes=2", faults({"step=19, kind='nan', lifetime='permanent'"})});
  ASSERT_EQ(stopped.steps, 10);
  EXPECT_EQ(stopped.final_loss, run_tiny({"cluster.nodes=2", "train.steps=10"}).final_loss);
}

TEST(Recovery, NeverReturnsToANanThatTheLastUpdateMade) {
  const RunResult result = run_tiny({faults({"site='optimizer', rank=0, step=20, kind='nan'"})});
  EXPECT_EQ(result.recoveries.at(0).resumed_from, 10);
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Recovery, NeverTrainsOnFromASpikeThatIsNotFinite) {
  for (const std::string check : {"loss", "update"}) {
    const RunResult result =
        run_tiny({"checks={" + check + "={}}", faults({"step=15, kind='nan'"})});
    EXPECT_FALSE(result.alarms.at(0).finding.cleared);
    EXPECT_EQ(result.damage, Damage::none);
  }
}

}  // namespace
}  // namespace ringfault::test
