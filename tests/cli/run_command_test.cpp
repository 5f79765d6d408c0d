#include <nlohmann/json.hpp>

#include "support/program.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

constexpr const char* kBadGpu =
    "--set=faults=[{rank=2, step=15, kind='inf', lifetime='permanent'}]";

TEST(RunCommand, TellsTheStoryInOrder) {
  const Outcome outcome = run_tiny_program({kBadGpu, "--set=faults.1.step=99"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(outcome.out,
              testing::ContainsRegex("step 15 +fault +rank 2 on node 2 writes Inf.*"
                                     "step 15 +alarm +nonfinite: Inf.*blame +rank 2 on node 2.*"
                                     "node 2 is cordoned, and spare node 4.*from checkpoint 10.*"
                                     "fault 1 +never fired.*verdict +damage none"));
}

TEST(RunCommand, StaysShortWhenEveryStepAlarms) {
  const Outcome outcome = run_tiny_program({kBadGpu, "--set=recovery.enabled=false"});
  EXPECT_LT(std::count(outcome.out.begin(), outcome.out.end(), '\n'), 25);
  EXPECT_THAT(outcome.out, HasSubstr("16 from nonfinite"));
}

TEST(RunCommand, JsonHasTheDocumentedFields) {
  const nlohmann::json result = nlohmann::json::parse(run_tiny_program({kBadGpu, "--json"}).out);
  const nlohmann::json expected = nlohmann::json::parse(R"({
    "/device": "cpu", "/exact": true, "/parameters": 3468, "/steps": 30, "/damage": "none",
    "/injections/0/step": 15, "/injections/0/rank": 2, "/injections/0/site": "gradient",
    "/injections/0/after": "inf", "/faults/0/status": "changed",
    "/alarms/0/step": 15, "/alarms/0/check": "nonfinite", "/alarms/0/ranks": [2], "/alarms/0/nodes": [2],
    "/recoveries/0/step": 15, "/recoveries/0/nodes": [2], "/recoveries/0/resumed_from": 10})");
  for (const auto& [path, value] : expected.items()) {
    EXPECT_EQ(result.at(nlohmann::json::json_pointer(path)), value) << path;
  }
  EXPECT_GT(result.at("first_loss"), result.at("final_loss"));
  EXPECT_GT(result.at("seconds_per_step"), 0);
  EXPECT_THAT(result.at("fingerprint").get<std::string>(), testing::MatchesRegex("[0-9a-f]{16}"));
}

TEST(RunCommand, EachUnmetExpectationGivesStatusOne) {
  const std::vector<std::array<std::string, 3>> claims{
      {"detected_by", "nonfinite", "none"}, {"detected_at", "15", "16"},
      {"blamed_nodes", "[2]", "[]"},        {"blamed_ranks", "[2]", "[1, 2]"},
      {"resumed_from", "10", "0"},          {"damage", "none", "benign"}};
  for (const auto& [key, right, wrong] : claims) {
    const std::string flag = "--set=expect." + key + "=";
    EXPECT_EQ(run_tiny_program({kBadGpu, flag + right}).status, 0) << key;
    const Outcome failed = run_tiny_program({kBadGpu, flag + wrong});
    EXPECT_EQ(failed.status, 1) << key;
    EXPECT_THAT(failed.err, HasSubstr("expected " + wrong));
  }
}

TEST(RunCommand, OverwritesOnlyWithForce) {
  for (const char* flag : {"--out", "--save-weights"}) {
    const Scratch scratch;
    const std::string path = scratch.write("result", "precious");
    EXPECT_EQ(run_tiny_program({flag, path}).status, 2);
    EXPECT_EQ(scratch.read("result"), "precious");
    EXPECT_EQ(run_tiny_program({flag, path, "--force"}).status, 0);
    EXPECT_GT(scratch.read("result").size(), 10'000);
  }
}

TEST(RunCommand, AFailedWriteIsStatusThreeAndKeepsTheOldFile) {
  for (const char* flag : {"--out", "--save-weights"}) {
    const Scratch scratch;
    const Outcome outcome =
        run_tiny_program({flag, scratch.write("result", "precious"), "--force", "--set=checks={}"},
                         // An HDF5 file that cannot be written is left open.
                         "ulimit -f 16; ASAN_OPTIONS=detect_leaks=0");
    EXPECT_EQ(outcome.status, 3) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("cannot write"));
    EXPECT_EQ(scratch.read("result"), "precious");
    EXPECT_THAT(scratch.names(), testing::ElementsAre("result"));
  }
}

TEST(RunCommand, CudaWithoutAGpuIsStatusThree) {
  const Outcome outcome = run_tiny_program({"--set=cluster.device=cuda"}, "CUDA_VISIBLE_DEVICES=");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_EQ(outcome.out, "");
}

TEST(RunCommand, HelpHasAnExample) {
  const Outcome outcome = run_program({"run", "--help"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("ringfault run bad-gpu"));
  EXPECT_EQ(run_program({"help", "run"}).out, outcome.out);
}

TEST(RunCommand, SaysThatItDrawsNoFaultsOfACampaign) {
  const Outcome outcome = run_program({"run", "quick", "--set", "train.steps=1"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("only `ringfault campaign` draws"));
}

TEST(RunCommand, SaysWhyAFaultNeverFired) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"step=99", "the run ended before its step"},
      {"step=16", "its node was replaced first"},
      {"lifetime='intermittent', probability=0", "no draw chose it"},
      {"step=15, site='reduced'", "an alarm ended the step"}};
  for (const auto& [keys, reason] : cases) {
    const Outcome outcome =
        run_tiny_program({kBadGpu, "--set=recovery.retests=0", "--set=faults.0.kind=nan",
                          "--set=faults.1={rank=2, " + keys + "}"});
    EXPECT_THAT(outcome.out, HasSubstr("never fired: " + reason));
  }
}

TEST(RunCommand, AStepWithClippingAndTheGuardStaysOnTheDevice) {
  for (const std::string device : {"cpu", "cuda-emulated"}) {
    const nlohmann::json result = nlohmann::json::parse(
        run_tiny_program({"--json", "--set=cluster.device=" + device, "--set=train.steps=3",
                          "--set=checks={nonfinite={}}", "--set=train.clip_value=0.01",
                          "--set=train.skip_nonfinite=true"})
            .out);
    EXPECT_EQ(result.at("device_to_host").at("transfers_per_step"), 2);
    EXPECT_EQ(result.at("device_to_host").at("bytes_per_step"), 88);
    EXPECT_EQ(result.at("host_to_device").at("transfers_per_step"), 1);
    EXPECT_GT(result.at("dispatches_per_step"), 30);
  }
}

}  // namespace
}  // namespace ringfault::test
