#include "ringfault/testing/matchers.hpp"

#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using matchers::Fires;
using testing::HasSubstr;
using testing::Not;

Scenario tiny_scenario() {
  Scenario scenario = Scenario::parse("");
  for (const std::string& change : tiny_model()) scenario = scenario.with(change);
  return scenario;
}

std::string why_not(const testing::Matcher<const RunResult&>& matcher, const RunResult& result) {
  testing::StringMatchResultListener listener;
  return matcher.MatchAndExplain(result, &listener) ? "(it matches)" : listener.str();
}

TEST(Matchers, HoldOnlyForWhatHappenedAndSayWhyNot) {
  const RunResult result = tiny_scenario()
                               .with(faults({"rank=2, step=14, bit=30, lifetime='permanent'"}))
                               .with("expect={detected_by='nonfinite'}")
                               .run();
  EXPECT_THAT(result, Fires("replay").Within(6).Blaming({2}));
  EXPECT_EQ(why_not(Fires("replay").Within(5), result), "it took 6 steps");
  EXPECT_EQ(why_not(Fires("replay").Blaming({}), result), "it blames node 2");
  EXPECT_EQ(why_not(Fires("nonfinite"), result), "nonfinite raised no alarm");
  EXPECT_THAT(why_not(matchers::MeetsItsExpectations(), result),
              HasSubstr("expect.detected_by is not met: expected nonfinite, got replay"));
  EXPECT_THAT(result, testing::AllOf(Not(matchers::IsQuiet()), Not(matchers::LosesNoNode()),
                                     Not(matchers::ClearsTheHardware()),
                                     Not(matchers::HasDamage(Damage::benign))));
  EXPECT_THAT(testing::PrintToString(result), HasSubstr("step 20, replay"));
}

TEST(Matchers, AnAlarmWithoutAFaultOrAScenarioWithoutExpectationsProvesNothing) {
  const RunResult result =
      tiny_scenario().with("checks={loss={threshold=1}}").with("recovery.enabled=false").run();
  EXPECT_EQ(why_not(Fires("loss").Within(100), result), "nothing was injected before the alarm");
  EXPECT_EQ(why_not(matchers::MeetsItsExpectations(), result), "the scenario expects nothing");
}

TEST(OwnChecks, NeedANameOfTheirOwn) {
  for (const char* name : {"replay", "none", "teardown", "My Check", ""})
    EXPECT_THAT(refusal_of([&] { add_check(name, read_rows_check); }), HasSubstr("name")) << name;
}

}  // namespace
}  // namespace ringfault::test
