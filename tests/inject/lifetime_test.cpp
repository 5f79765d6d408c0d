#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::ElementsAre;

std::vector<Step> steps_hit(const RunResult& result) {
  std::vector<Step> steps;
  steps.reserve(result.injections.size());
  for (const Injection& hit : result.injections) steps.push_back(hit.step);
  return steps;
}

TEST(Lifetime, OnceDoesNotFireWhenItsStepIsRunAgain) {
  const RunResult result = run_tiny({"cluster.nodes=2", faults({"step=20, bit=30"})});
  EXPECT_EQ(result.steps_run, 40);
  EXPECT_THAT(steps_hit(result), ElementsAre(20));
  EXPECT_EQ(result.damage, Damage::none);
}

TEST(Lifetime, ABadGpuIsStillBadAfterARollback) {
  const RunResult result =
      run_tiny({"cluster.nodes=2", "checks={nonfinite={}}", "recovery.max_retries=1",
                "recovery.retests=0", faults({"step=15, kind='nan', lifetime='permanent'"})});
  EXPECT_THAT(steps_hit(result), ElementsAre(15, 11));
}

TEST(Lifetime, ABadGpuCorruptsItsAuditsUntilItIsReplaced) {
  const RunResult result = run_tiny({faults({"rank=2, step=19, bit=20, lifetime='permanent'"})});
  ASSERT_THAT(steps_hit(result), ElementsAre(19, 20, 20, 20, 20, 20, 20, 20))
      << "the last five are its retests";
  EXPECT_TRUE(result.injections[2].audit);
  EXPECT_EQ(result.injections[2].work_of, 1);
  EXPECT_EQ(result.injections[2].gpu.node, 2);
}

TEST(Lifetime, IntermittentFiresAtItsRate) {
  const RunResult result =
      run_tiny({"cluster.nodes=1", "train.steps=1100", "checks={}", "train.micro_batch=1",
                faults({"step=101, bit=0, lifetime='intermittent', probability=0.3"})});
  // Four standard deviations of 1,000 draws.
  EXPECT_NEAR(result.tallies[0].firings, 300, 58);
  EXPECT_GE(result.injections.front().step, 101);
}

TEST(Lifetime, IntermittentNeedNotRepeatInARerun) {
  Trigger trigger =
      tiny_config({faults({"lifetime='intermittent', probability=0.5"})}).faults[0].trigger;
  trigger.reach(7);
  int fired = 0;
  for (int rerun = 0; rerun < 100; ++rerun) fired += trigger.next_occasion(7) ? 1 : 0;
  EXPECT_NEAR(fired, 50, 20);
}

TEST(Scope, SoftwareFollowsTheWorkIntoAuditsAndOntoSpares) {
  const RunResult result =
      run_tiny({faults({"rank=1, step=9, kind='random', lifetime='permanent', scope='software'",
                        "rank=1, step=5, kind='nan'"}),
                "train.steps=10"});
  ASSERT_EQ(result.alarms.size(), 1) << "replay must agree with the defect";
  std::vector<Node> nodes;
  nodes.reserve(result.injections.size());
  for (const Injection& hit : result.injections) nodes.push_back(hit.gpu.node);
  EXPECT_THAT(steps_hit(result), ElementsAre(5, 9, 10, 10));
  EXPECT_THAT(nodes, ElementsAre(1, 4, 4, 2));
}

TEST(Scope, HardwareLeavesWithItsNode) {
  const RunResult result = run_tiny({faults({"rank=1, step=5, kind='nan'", "rank=1, step=9"})});
  EXPECT_EQ(status_of(result.tallies[1]), FaultStatus::never_fired);
}

}  // namespace
}  // namespace ringfault::test
