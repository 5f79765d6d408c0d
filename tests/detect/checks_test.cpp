#include <fmt/core.h>

#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Alarm first_alarm_of(const Changes& changes) {
  const RunResult result = run_tiny(changes);
  EXPECT_THAT(result.alarms, testing::Not(IsEmpty()));
  return result.alarms.empty() ? Alarm{} : result.alarms.front();
}

TEST(Nonfinite, SaysWhichWhereAndWhose) {
  const std::string nan = "rank=3, step=4, tensor='wpe.weight', index=0, kind='nan'";
  const std::string inf = "rank=3, step=4, tensor='wpe.weight', index=1, kind='set', value=-inf";
  EXPECT_EQ(first_alarm_of({faults({nan})}).finding.kind, "nan");
  EXPECT_EQ(first_alarm_of({faults({inf})}).finding.kind, "inf");
  const Alarm both = first_alarm_of({faults({nan, inf})});
  EXPECT_EQ(both.finding.kind, "nan+inf");
  EXPECT_EQ(both.step, 4);
  EXPECT_THAT(both.finding.tensors, ElementsAre("wpe.weight"));
  EXPECT_THAT(both.nodes, ElementsAre(3));
}

TEST(Nonfinite, AlsoLooksAfterTheAllReduce) {
  const Alarm copy = first_alarm_of({faults({"site='reduced', rank=1, kind='inf'"})});
  EXPECT_THAT(copy.finding.evidence, HasSubstr("after the all-reduce"));
  EXPECT_THAT(copy.nodes, ElementsAre(1));

  const std::string huge = "tensor='ln_f.bias', index=0, kind='set', value=3e38, rank=";
  const Alarm overflow = first_alarm_of({faults({huge + "0", huge + "1"})});
  EXPECT_THAT(overflow.finding.blame.reason, HasSubstr("overflows"));
  EXPECT_THAT(overflow.nodes, IsEmpty());
}

TEST(Nonfinite, ADivergingModelCostsNoNode) {
  const RunResult result = run_tiny({"train.learning_rate=1e30"});
  ASSERT_EQ(result.alarms.size(), 4);
  for (const Alarm& alarm : result.alarms) {
    EXPECT_THAT(alarm.nodes, IsEmpty());
    EXPECT_THAT(alarm.finding.blame.reason, HasSubstr("the data or the model"));
  }
  EXPECT_EQ(result.damage, Damage::fatal);
}

TEST(Nonfinite, RaisesOneAlarmAStep) {
  const RunResult result = run_tiny(
      {"recovery.enabled=false", "checks={nonfinite={}}", faults({"rank=1, step=29, kind='nan'"})});
  ASSERT_EQ(result.alarms.size(), 2);
  EXPECT_THAT(result.alarms[0].nodes, ElementsAre(1));
  EXPECT_THAT(result.alarms[1].nodes, IsEmpty()) << "by then the NaN is in all weights";
}

TEST(Replay, NamesEveryGpuOfEveryNodeForTheLowestBit) {
  for (Rank rank = 0; rank < 6; ++rank) {
    const Alarm alarm = first_alarm_of(
        {"cluster.nodes=3", "cluster.gpus_per_node=2", "train.steps=10",
         faults({fmt::format("rank={}, step=3, bit=0, lifetime='permanent'", rank)})});
    EXPECT_EQ(alarm.check, "replay");
    EXPECT_EQ(alarm.step, 10);
    EXPECT_THAT(alarm.finding.blame.ranks, ElementsAre(rank));
    EXPECT_THAT(alarm.nodes, ElementsAre(rank / 2));
  }
}

TEST(Replay, NamesTheAuditorWhenOnlyTheAuditWasWrong) {
  int auditor_cases = 0;
  for (int seed = 1; seed <= 12; ++seed) {
    const RunResult result =
        run_tiny({fmt::format("seed={}", seed), "train.steps=10", "recovery.retests=0",
                  faults({"rank=2, step=10, lifetime='intermittent', probability=0.5"})});
    if (result.injections.size() != 1 || !result.injections[0].audit) continue;
    ++auditor_cases;
    EXPECT_THAT(result.alarms.at(0).finding.evidence, HasSubstr("the work of rank 1 "));
    EXPECT_THAT(result.alarms.at(0).nodes, ElementsAre(2));
  }
  EXPECT_GT(auditor_cases, 0);
}

TEST(Replay, NamesTwoTransientFaultsOfOneStep) {
  EXPECT_THAT(first_alarm_of({faults({"rank=1, step=10", "rank=3, step=10"})}).nodes,
              ElementsAre(1, 3));
}

TEST(FingerprintCheck, NamesTheTensorAndTheGpu) {
  const Alarm alarm = first_alarm_of(
      {"checks={fingerprint={every=5}}", "cluster.nodes=2", "cluster.gpus_per_node=2",
       faults({"site='weight', rank=3, step=12, tensor='h.0.attn.c_proj.weight', bit=12"})});
  EXPECT_EQ(alarm.step, 15);
  EXPECT_THAT(alarm.finding.tensors, ElementsAre("h.0.attn.c_proj.weight"));
  EXPECT_THAT(alarm.finding.blame.ranks, ElementsAre(3));
  EXPECT_THAT(alarm.nodes, ElementsAre(1));
}

TEST(Checks, InASmallClusterRaiseTheirAlarmAndBlameNobody) {
  const std::vector<Changes> cases{
      {"cluster.nodes=2", "checks={nonfinite={}}", faults({"kind='nan'"})},
      {"cluster.nodes=1", "checks={nonfinite={}}", faults({"kind='nan'"})},
      {"cluster.nodes=1", "checks={nonfinite={}}", faults({"kind='nan', site='reduced'"})},
      {"cluster.nodes=2", "checks={replay={}}", "cluster.gpus_per_node=4", faults({"step=10"})},
      {"cluster.nodes=1", "checks={replay={}}", faults({"step=10"})},
      {"cluster.nodes=2", "checks={fingerprint={}}",
       faults({"site='weight', tensor='wte.weight', bit=22"})}};
  for (const Changes& changes : cases) {
    SCOPED_TRACE(testing::PrintToString(changes));
    const Alarm alarm = first_alarm_of(changes);
    EXPECT_THAT(alarm.finding.blame.ranks, IsEmpty());
    EXPECT_THAT(alarm.finding.blame.reason, HasSubstr("a vote needs three"));
  }
}

TEST(Checks, LeaveTrainingUntouched) {
  const std::string all = "checks={nonfinite={}, replay={every=1}, fingerprint={every=1}}";
  const std::string fault = faults({"site='weight', step=5, bit=22"});
  const RunResult watched = run_tiny({all, fault, "recovery.enabled=false"});
  EXPECT_EQ(watched.alarms.size(), 2 * 26);
  EXPECT_EQ(watched.final_state.fingerprint,
            run_tiny({"checks={}", fault}).final_state.fingerprint);
  EXPECT_THAT(run_tiny({all}).alarms, IsEmpty());
}

TEST(Nonfinite, OneBadGpuDoesNotClearAnother) {
  const auto alarm_with = [](const char* nodes, const std::string& second) {
    return first_alarm_of({nodes, faults({"kind='nan', lifetime='permanent', rank=0",
                                          "kind='nan', lifetime='permanent', rank=" + second})});
  };
  EXPECT_THAT(alarm_with("cluster.nodes=4", "1").nodes, ElementsAre(0, 1));
  EXPECT_THAT(alarm_with("cluster.nodes=4", "2").nodes, ElementsAre(0, 2));
  EXPECT_THAT(alarm_with("cluster.nodes=3", "1").finding.blame.reason, HasSubstr("no majority"));
}

}  // namespace
}  // namespace ringfault::test
