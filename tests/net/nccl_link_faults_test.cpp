// The network plug-in, loaded by the real NCCL into jobs whose scenarios have no link fault.
#include <fmt/core.h>

#include "real_nccl.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

// Shell text for each process. `after` continues the list in NCCL_NET_PLUGIN.
std::string with_faults(const Scratch& scratch, const std::string& text,
                        const std::string& after = ",none") {
  return fmt::format("export NCCL_NET_PLUGIN=ringfault{} RINGFAULT_FAULTS='{}'\n", after,
                     scratch.write("faults.toml", text));
}

// Its bit makes a gradient's element so large that no sum hides it.
std::string flip_in(int message, const std::string& more = "") {
  return fmt::format(
      "[[faults]]\nsite = 'link'\nlayer = 'switch'\nrank = 1\nmessage = {}\nbit = 30\n{}\n",
      message, more);
}

// In each step a rank of the tiny job sends 4 messages for each of 3 buckets.
constexpr int kMessagesInAStep = 12;
constexpr const char* kLinkChecks = "checks={nonfinite={}, reduce={}, fingerprint={every=1}}";

TEST_F(RealNccl, TrainingOnShakespeareRecoversFromAFlipInOneOfItsMessages) {
  const std::string text = shared_file("data/tinyshakespeare.txt");
  if (text.empty()) GTEST_SKIP() << "no ../shared/data/tinyshakespeare.txt";
  std::vector<std::string> words{"run", "/dev/null", "--json"};
  for (const char* change :
       {"cluster.nodes=4", "cluster.spare_nodes=0", "model.layers=1", "model.width=16",
        "model.context=16", "train.micro_batch=2", "train.steps=6", "train.checkpoint_every=2",
        "data.held_out_sequences=2", "checks={reduce={}}", "recovery.retests=3"})
    words.push_back(std::string("--set=") + change);
  words.insert(words.end(), {"--set=data.path=" + text, "--set=cluster.device=cpu"});
  const nlohmann::json fault_free = portable_part(run_program(words));

  words.insert(words.end(), {"--set=cluster.device=" + device_, "--set=cluster.transport=nccl"});
  // A rank sends 6 messages in a step, so the 19th is the first of step 4.
  const Outcome outcome = run_program(words, launcher(with_faults(scratch_, flip_in(19))));
  const nlohmann::json result = portable_part(outcome);
  EXPECT_THAT(outcome.err, testing::ContainsRegex("rank 1, message 19 .* flips bit 30"));
  ASSERT_EQ(result.at("alarms").size(), 1);
  EXPECT_EQ(result["alarms"][0]["check"], "reduce");
  EXPECT_EQ(result["alarms"][0]["step"], 4);
  EXPECT_EQ(result["recoveries"].size(), 1);
  EXPECT_EQ(result["damage"], "none");
  EXPECT_EQ(result["fingerprint"], fault_free["fingerprint"]);
}

TEST_F(RealNccl, AFlipInAVendorsTransportIsCaughtAndUndone) {
  const std::string vendor = ",'" + built_file("tests/libnccl-net-vendor.so") + "'";
  const Outcome outcome =
      run({kLinkChecks}, with_faults(scratch_, flip_in(2 * kMessagesInAStep + 1), vendor));
  const nlohmann::json result = portable_part(outcome);
  EXPECT_EQ(result.at("alarms").at(0).at("step"), 3);
  EXPECT_EQ(result["fingerprint"], run_alone()["fingerprint"]);
  const nlohmann::json nccl = nlohmann::json::parse(outcome.out).at("nccl");
  EXPECT_EQ(nccl["faults"], (nlohmann::json{{"injections", 1}, {"changed", 1}}));
  EXPECT_THAT(nccl["transports"], testing::Contains("NET/ringfault/Vendor/Shared"));
}

TEST_F(RealNccl, AFlipThatNoCheckSeesIsJudgedAgainstARunWithoutThePlugin) {
  // NCCL would skip a plug-in of another name than the one in NCCL_NET.
  const nlohmann::json result =
      portable_part(run({"checks={}"}, with_faults(scratch_,
                                                   "[[faults]]\nsite = 'link'\nlayer = 'switch'\n"
                                                   "lifetime = 'permanent'\nkind = 'zero'\n"
                                                   "count = 'all'\n") +
                                           "export NCCL_NET=Socket"));
  EXPECT_EQ(result["alarms"].size(), 0);
  EXPECT_NE(result["damage"], "none");
  EXPECT_EQ(result["fault_free"]["fingerprint"], run_alone()["fingerprint"]);
}

TEST_F(RealNccl, AFlipReachesItsOwnAllReduce) {
  const std::vector<std::string> changes{"cluster.all_reduce=nccl", kLinkChecks};
  const nlohmann::json result = portable_part(run(changes, with_faults(scratch_, flip_in(30))));
  EXPECT_EQ(result["recoveries"].size(), 1);
  EXPECT_EQ(result["damage"], "none");
}

TEST_F(RealNccl, ThePluginKeepsInjectingAfterARecovery) {
  // Steps 1 to 3 come before the recovery. Without ringfault's own protection, NCCL 2.28 would then
  // drop the plug-in, as it does in other programs.
  const Outcome outcome =
      run({kBadGpu, kLinkChecks}, with_faults(scratch_, flip_in(4 * kMessagesInAStep + 1)) +
                                      "export NCCL_NET_PLUGIN_REF_COUNT=0");
  const nlohmann::json result = portable_part(outcome);
  EXPECT_EQ(result.at("alarms").at(0).at("check"), "nonfinite");
  EXPECT_EQ(nlohmann::json::parse(outcome.out)["nccl"]["faults"]["changed"], 1);
}

TEST_F(RealNccl, LostFramesAndStallsCostTimeAndNoBits) {
  const std::string log = scratch_.path("log");
  const Outcome outcome = run({}, with_faults(scratch_, R"(
      network = {timeout = "20ms"}
      links = [{from = 1, post_fec_ber = 1e-5}, {from = 2, stall = "5ms", every = "6ms"}])") +
                                      "export RINGFAULT_FAULT_LOG=" + log);
  EXPECT_EQ(portable_part(outcome).at("fingerprint"), run_alone().at("fingerprint"));
  std::map<std::string, int> firings;
  for (const std::string& name : scratch_.names("log")) {
    std::istringstream lines(scratch_.read("log/" + name));
    for (std::string line; std::getline(lines, line);)
      ++firings[nlohmann::json::parse(line)["entry"]];
  }
  EXPECT_GT(firings["links.0"], 0);
  EXPECT_GT(firings["links.1"], 0);
  EXPECT_EQ(
      nlohmann::json::parse(outcome.out)["nccl"]["faults"],
      (nlohmann::json{{"injections", firings["links.0"] + firings["links.1"]}, {"changed", 0}}));
}

TEST_F(RealNccl, ALinkThatGoesDownEndsTheJob) {
  const Outcome outcome =
      run({"cluster.timeout=" + std::string(on_gpu() ? "60s" : "6s")},
          with_faults(scratch_,
                      "network = {timeout = '1ms'}\n"
                      "links = [{from = 1, message = 20, down = true}]") +
              "export NCCL_DEBUG=INFO NCCL_DEBUG_FILE=" + scratch_.path("log-$RANK"));
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("links.0 is down; the connection fails after 8.0 ms"));
  EXPECT_THAT(scratch_.read("log-1"), HasSubstr("-> 6 [Progress Thread]")) << "ncclRemoteError";
  // The stand-in's kernels block the caller, so there only the timeout can end the wait.
  if (on_gpu()) {
    EXPECT_THAT(outcome.err, testing::Not(HasSubstr("every process answers")));
  }
}

TEST_F(RealNccl, ThePluginDoesNothingWithoutAFaultFile) {
  const Outcome outcome = run({}, "export NCCL_NET_PLUGIN=ringfault,none");
  EXPECT_EQ(portable_part(outcome).at("fingerprint"), run_alone().at("fingerprint"));
  const nlohmann::json nccl = nlohmann::json::parse(outcome.out).at("nccl");
  EXPECT_THAT(nccl["transports"], testing::Contains("NET/ringfault/Socket/Shared"));
  EXPECT_EQ(nccl["faults"], nullptr);
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("plug-in")));
}

TEST_F(RealNccl, ADrillNeverRunsWithoutItsFaults) {
  const Outcome bad_file = run({}, with_faults(scratch_, flip_in(1, "step = 3")));
  EXPECT_GE(bad_file.status, 2);
  EXPECT_THAT(bad_file.err, HasSubstr("faults.toml:7: faults[0].step: NCCL knows no steps"));

  const Outcome no_vendor = run({}, with_faults(scratch_, flip_in(1), ",absent"));
  EXPECT_EQ(no_vendor.status, 3);
  EXPECT_THAT(no_vendor.err, HasSubstr("names a transport, but absent does not load"));

  const Outcome no_plugin = run({}, with_faults(scratch_, flip_in(1)) + "unset NCCL_NET_PLUGIN");
  EXPECT_EQ(no_plugin.status, 3);
  EXPECT_THAT(no_plugin.err, HasSubstr("NCCL has not loaded the plug-in"));
}

}  // namespace
}  // namespace ringfault::test
