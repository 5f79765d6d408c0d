#include "ringfault/testing/matchers.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using matchers::ClearsTheHardware;
using matchers::Fires;
using matchers::LosesNoNode;
using testing::AllOf;
using testing::ElementsAre;

struct Culprit {
  const char* check;
  const char* fault;
};

constexpr std::array kCulprits{
    Culprit{"fingerprint={every=10}", "site='weight', kind='set', value=3"},
    Culprit{"replay={every=10}", "site='reduced', kind='scale', factor=-1"},
    Culprit{"seal={}", "site='optimizer', kind='set', value=3"},
    Culprit{"matmul={}", "site='activation', tensor='lm_head', kind='set', value=30"},
    Culprit{"reduce={}", "site='reduced', kind='set', value=3"},
    Culprit{"nonfinite={}", "site='reduced', kind='nan'"},
    Culprit{"update={}", "site='update', kind='skip'"},
    Culprit{"moments={}", "site='optimizer', state='exp_avg_sq', kind='set', value=-1"}};

RunResult run_culprit(const Culprit& culprit, const std::string& keys, Changes changes = {}) {
  changes.insert(changes.begin(),
                 {std::string("checks={") + culprit.check + "}", "recovery.max_retries=1",
                  faults({culprit.fault + std::string(", rank=2, step=14, ") + keys})});
  return run_tiny(changes);
}

TEST(Rerun, TheSameFaultCostsANodeInHardwareAndNoneInSoftware) {
  for (const Culprit& culprit : kCulprits) {
    SCOPED_TRACE(culprit.check);
    const RunResult software = run_culprit(culprit, "lifetime='permanent', scope='software'");
    ASSERT_THAT(software, AllOf(ClearsTheHardware(), LosesNoNode()));
    EXPECT_THAT(software.alarms.front().cleared_nodes, ElementsAre(2));
    EXPECT_EQ(software.stop.value_or(Stop()).cause, Stop::Cause::out_of_retries);
    const RunResult hardware = run_culprit(culprit, "lifetime='permanent'");
    EXPECT_THAT(hardware.lost_nodes(), ElementsAre(2));
    EXPECT_EQ(hardware.damage, Damage::none);
  }
}

TEST(Rerun, AnIntermittentDefectIsClearedToo) {
  for (int seed = 1; seed <= 4; ++seed) {
    EXPECT_THAT(
        run_culprit(kCulprits[0], "lifetime='intermittent', probability=0.4, scope='software'",
                    {"seed=" + std::to_string(seed)}),
        AllOf(ClearsTheHardware(), LosesNoNode()));
  }
}

TEST(Rerun, NeedsNoSpare) {
  const Changes no_spare{"cluster.spare_nodes=0"};
  EXPECT_THAT(run_culprit(kCulprits[0], "lifetime='permanent', scope='software'", no_spare),
              AllOf(ClearsTheHardware(), LosesNoNode()));
  EXPECT_THAT(run_culprit(kCulprits[0], "lifetime='permanent'", no_spare).lost_nodes(),
              ElementsAre(2));
}

TEST(Rerun, ASecondBadGpuDoesNotClearTheFirst) {
  const RunResult result = run_tiny(
      {"cluster.nodes=5", "cluster.spare_nodes=2", "checks={seal={}}",
       faults({"site='weight', kind='random', rank=2, step=14, lifetime='permanent'",
               "site='weight', kind='random', rank=4, step=14, lifetime='intermittent'"})});
  EXPECT_THAT(result, Fires("seal").Blaming({2}));
  EXPECT_THAT(result.lost_nodes(), ElementsAre(2, 4));
}

TEST(Rerun, ADefectThatNeedsThePastCostsNoNode) {
  const std::string stale = "site='gradient', kind='stale', scope='software', step=3, ";
  EXPECT_THAT(run_tiny({"recovery.max_retries=1", "cluster.spare_nodes=2",
                        faults({stale + "ranks=[1, 2], lifetime='permanent'"})}),
              AllOf(ClearsTheHardware(), LosesNoNode()));
  for (const char* seed : {"seed=1", "seed=2", "seed=3", "seed=4"}) {
    EXPECT_THAT(run_tiny({seed, "recovery.max_retries=1", "checks={replay={every=1}}",
                          faults({stale + "rank=1, lifetime='intermittent', probability=0.3"})}),
                AllOf(Fires("replay"), LosesNoNode()));
  }
}

}  // namespace
}  // namespace ringfault::test
