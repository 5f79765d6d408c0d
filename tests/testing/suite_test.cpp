#include <nlohmann/json.hpp>

#include "support/launch.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

std::string reported(const std::string& name = "") {
  return RINGFAULT_SOURCE_DIR "/scenarios/reported/" + name;
}

TEST(ReportedFailures, AllAreReproducedWithAQuietControl) {
  const nlohmann::json suite = json_of({"run", reported()});
  EXPECT_EQ(suite["ok"], std::distance(std::filesystem::directory_iterator(reported()), {}));
  for (const nlohmann::json& scenario : suite["scenarios"]) {
    const nlohmann::json& result = scenario["result"];
    EXPECT_THAT(result["report"].value("url", ""), testing::StartsWith("https://"))
        << scenario["file"];
    EXPECT_FALSE(result["control"].is_null()) << scenario["file"];
    if (scenario.value("file", "").ends_with("bad-gpu.toml") || !result.contains("lost_nodes"))
      continue;
    EXPECT_THAT(result["lost_nodes"], testing::IsEmpty()) << scenario["file"];
  }
}

TEST(ReportedFailures, AnExpectationFailsWithoutItsDefectAndAControlWithIt) {
  const std::string scenario = reported("pytorch-162338.toml");
  const Outcome mended = run_program({"run", scenario, "--set=faults=[]"});
  EXPECT_EQ(mended.status, 1);
  EXPECT_THAT(mended.err, HasSubstr("expect.reduced_scale is not met: expected 3.9999 to 4.0001"));
  const Outcome spoiled = run_program(
      {"run", scenario, "--set=faults.1={site='gradient', kind='zero'}", "--set=control.keep=[0]"});
  EXPECT_EQ(spoiled.status, 1);
  EXPECT_THAT(spoiled.err, HasSubstr("control.detected_by is not met: expected none, got reduce"));
  EXPECT_THAT(run_program({"run", scenario, "--set=control.keep=[0]"}).err,
              HasSubstr("names every fault"));
}

TEST(ReportedFailures, AFaultThatDoesNothingIsNamedAndProvesNothing) {
  const Scratch scratch;
  const std::string small =
      "model={layers=1, width=8, heads=2, context=4}\ntrain={steps=3, clip_norm=0}\n"
      "expect={detected_by='none'}\n";
  const std::string late = small + "faults=[{site='gradient', step=9}]\n";
  const Outcome outcome = run_program(
      {"run", scratch.write("late.toml", late), scratch.write("proof.toml", late + "[control]"),
       scratch.write("idle.toml", small + "faults=[{site='clip', kind='skip'}]")});
  EXPECT_THAT(outcome.out, HasSubstr("fault 0 never fired: the run ended before its step"));
  EXPECT_THAT(outcome.out, HasSubstr("failed  late "));
  EXPECT_THAT(outcome.out, testing::ContainsRegex("failed  proof  fault 0 never fired[^\n]* "
                                                  "control.faults is not met"));
  EXPECT_THAT(outcome.out, HasSubstr("fault 0 fired once and changed nothing"));
}

TEST(ReportedFailures, ANanIsNoHealthyMeasure) {
  const RunResult result =
      run_tiny({"train.steps=2", "recovery.enabled=false", "expect.replica_gap=0",
                faults({"site='reduced', kind='nan', rank=0, step=2"})});
  EXPECT_EQ(result.watched.reduced_scale, HUGE_VAL);
  EXPECT_EQ(result.watched.replica_gap, HUGE_VAL);
  EXPECT_EQ(result.watched.largest_update, HUGE_VAL);
}

TEST(ReportedFailures, LatencyCountsFromTheDefectAndNotFromItsCondition) {
  const RunResult result =
      run_tiny({"train.steps=6", "recovery.enabled=false", "checks={reduce={}}", "control.keep=[0]",
                faults({"site='reduced', kind='reorder', lifetime='permanent'",
                        "site='reduced', kind='scale', factor=4, step=5"})});
  EXPECT_EQ(result.injections.front().step, 1);
  EXPECT_EQ(result.latency(), 0);
}

TEST(ReportedFailures, TheirFaultsAndMeasuresGiveTheSameInSeveralProcesses) {
  const std::string always = ", scope='software', lifetime='permanent'";
  const std::vector<std::string> words{
      "--json", "--set=train={steps=14, checkpoint_every=4, clip_norm=0.1, micro_batch=2}",
      "--set=checks={fingerprint={every=1}, checkpoint={}, dispatch={every=20}}",
      // With a ledger, the changing order of the sums would pass for a race, which gets 100 tries.
      "--set=recovery={max_retries=2, retests=3, window='last_clean'}",
      "--set=control={distinct_checkpoints=3, distinct_replicas=1}",
      "--set=" + faults({"site='reduced', kind='reorder'" + always,
                         "site='bucket', kind='stale', tensor='ln_f.*', rank=1, step=2" + always,
                         "site='update', kind='host', rank=2" + always,
                         "site='checkpoint', kind='stale', step=4",
                         "site='clip', kind='skip', ranks=[1, 2, 3], step=7" + always})};
  const Scratch scratch;
  const nlohmann::json alone = portable_part(run_tiny_program(words));
  EXPECT_EQ(portable_part(run_tiny_program(words, plain_launcher(scratch, 5))), alone);
  EXPECT_EQ(alone["alarms"].at(0)["check"], "checkpoint");
  EXPECT_EQ(alone["alarms"].at(1)["cleared_nodes"], nlohmann::json::array({0}));
}

TEST(ReportedFailures, TheTeardownCanWaitOnTheRealClock) {
  const Outcome outcome = run_program(
      {"run", reported("nccl-2570.toml"), "--set=teardown={clock='real', warn_after='1ms'}",
       "--set=faults.0.duration=2s", "--set=expect={teardown_seconds={at_least=2}}"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("live CUDA graphs still hold 3 captured operations"));
}

TEST(Suite, GoesOnAfterABadFileAndExitsWithTheWorst) {
  const Scratch scratch;
  const std::string small =
      "model = { layers = 1, width = 8, context = 4 }\ntrain = { steps = 2 }\n";
  const std::string good = scratch.write("a.toml", small + "expect = { damage = 'none' }");
  const std::string unmet = scratch.write("B.TOML", small + "expect = { alarms = 1 }");
  scratch.write("c.toml", "stepz = 1");
  scratch.write("d.toml", small);
  scratch.write(".#d.toml", "left by an editor");
  const Outcome all = run_program({"run", scratch.path()});
  EXPECT_EQ(all.status, 2);
  EXPECT_THAT(all.out, testing::MatchesRegex(
                           "failed  B  expect.alarms is not met: expected 1, got 0\nok      a  no "
                           "alarm; damage none\nerror   c  .*c.toml:1.*stepz.*\nran     d  .*\n\n4 "
                           "scenarios in .*: 1 ok, 1 tested nothing, 1 failed and 1 could "
                           "not run\n"));
  EXPECT_EQ(run_program({"run", good, unmet}).status, 1);
  EXPECT_EQ(run_program({"run", good, unmet, "--set=expect.alarms=0"}).status, 0);
  EXPECT_THAT(run_program({"run", good, unmet, "--out", scratch.path("x.h5")}).err,
              HasSubstr("--out is for one scenario file"));
  EXPECT_THAT(run_program({"run", good, "--junit", unmet}).err, HasSubstr("--force"));
  const Scratch empty;
  EXPECT_THAT(run_program({"run", empty.path()}).err, HasSubstr("has no .toml file"));
}

}  // namespace
}  // namespace ringfault::test
