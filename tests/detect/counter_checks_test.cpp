#include "ringfault/testing/matchers.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

RunResult run_counting(const std::vector<std::string>& tables) {
  return run_tiny({"model.tied=false", "train.skip_nonfinite=true", "recovery.enabled=false",
                   "checks={rows={}, transfers={}, dispatch={}, checkpoint={}}",
                   "checks.skips={threshold=3, every=2}", faults(tables)});
}

TEST(CounterChecks, DoNotSeeTheInjectorAtWork) {
  const RunResult result = run_counting({"kind='scale', lifetime='permanent'"});
  EXPECT_GT(result.tallies.front().changed, 1000);
  EXPECT_THAT(result, matchers::IsQuiet());
}

TEST(CounterChecks, SkipsCountInARowAlsoInStepsWhereTheCheckIsNotDue) {
  const auto skipped_in = [](const std::vector<int>& steps) {
    std::vector<std::string> tables;
    tables.reserve(steps.size());
    for (const int step : steps) tables.push_back("kind='nan', step=" + std::to_string(step));
    return run_counting(tables);
  };
  const RunResult broken_up = skipped_in({2, 3, 4, 6, 7, 8});
  EXPECT_EQ(broken_up.skipped_steps, 6);
  EXPECT_THAT(broken_up, matchers::IsQuiet());
  EXPECT_THAT(skipped_in({3, 4, 5, 6}), matchers::Fires("skips").Within(3).Blaming({}));
}

TEST(CounterChecks, NameTheRanksAndBlameOnlyAReplicaThatDiffers) {
  const RunResult on_host = run_counting({"site='update', kind='host', ranks=[1, 3], step=4"});
  ASSERT_EQ(on_host.alarms.size(), 2);
  for (const Alarm& alarm : on_host.alarms) {
    EXPECT_THAT(alarm.finding.evidence, HasSubstr("ranks 1 and 3"));
    EXPECT_THAT(alarm.nodes, testing::IsEmpty());
  }
  EXPECT_THAT(run_counting({"site='rows', rank=1, step=4"}),
              matchers::Fires("rows").Within(0).Blaming({1}));
  EXPECT_THAT(run_counting({"site='checkpoint', step=7"}), matchers::Fires("checkpoint").Within(1));
  EXPECT_THAT(refusal_of([] { run_tiny({"checks={rows={}}"}); }), HasSubstr("model.tied = false"));
}

TEST(Fingerprint, NamesTheTensorBehindReplicasThatDifferEverywhere) {
  const RunResult result =
      run_tiny({"train.clip_norm=0.1", "checks={fingerprint={}}", "recovery.enabled=false",
                faults({"site='reduced', kind='skip', tensor='wpe.weight', ranks='all', "
                        "lifetime='permanent'"})});
  EXPECT_THAT(result.alarms.at(0).finding.evidence,
              HasSubstr("in 16 tensors, and their reduced gradients only in wpe.weight"));
}

}  // namespace
}  // namespace ringfault::test
