#include "real_nccl.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

nlohmann::json transports_of(const Outcome& outcome) {
  return nlohmann::json::parse(outcome.out).at("nccl").at("transports");
}

TEST_F(RealNccl, TheRingOfFourProcessesGivesTheBitsOfOne) {
  const std::vector<std::string> four{"cluster.nodes=4", "cluster.spare_nodes=0"};
  const Outcome outcome = run(four);
  EXPECT_EQ(portable_part(outcome).at("fingerprint"), run_alone(four).at("fingerprint"));
  EXPECT_EQ(nlohmann::json::parse(outcome.out).at("nccl").at("version"), version_);
  EXPECT_THAT(transports_of(outcome), testing::Contains("NET/Socket/Shared"));
}

TEST_F(RealNccl, ASpareStepsInWithTheBitsAndTransfersOfOneProcess) {
  const nlohmann::json result = portable_part(run({kBadGpu}));
  EXPECT_EQ(result, portable_part(run_tiny_program(job({kBadGpu}))));
  EXPECT_EQ(result.at("recoveries").at(0).at("spares"), nlohmann::json::array({3}));
  EXPECT_EQ(result.at("fingerprint"), run_alone().at("fingerprint"));

  const nlohmann::json staged = portable_part(run({kBadGpu, "cluster.transport=host"}));
  EXPECT_EQ(staged.at("fingerprint"), result.at("fingerprint"));
  EXPECT_GT(staged.at("device_to_host").at("bytes_per_step"), 1000);
}

TEST_F(RealNccl, WithoutASpareTheHealthyGpusShareTheBlamedRank) {
  const std::vector<std::string> changes{kBadGpu, "recovery.no_spare=shrink",
                                         "cluster.spare_nodes=0", "cluster.nodes=4"};
  const nlohmann::json alone = portable_part(run_tiny_program(job(changes)));
  EXPECT_EQ(alone.at("recoveries").at(0).at("first_corrupted_step"), 3);
  EXPECT_EQ(portable_part(run(changes)), alone);
}

TEST_F(RealNccl, ItsOwnAllReduceIsCloseButNotExact) {
  const nlohmann::json native = portable_part(run({"cluster.all_reduce=nccl"}));
  const nlohmann::json ring = run_alone();
  EXPECT_EQ(native.at("exact"), false);
  EXPECT_EQ(native.at("replicas_agree"), true);
  EXPECT_NE(native.at("fingerprint"), ring.at("fingerprint"));
  EXPECT_NEAR(native.at("held_out_loss"), ring.at("held_out_loss"), 1e-4);
}

TEST_F(RealNccl, AKilledRankIsNamedAndTheOthersEnd) {
  const std::string folder = scratch_.path("kept");
  const Outcome outcome =
      run({"train.steps=1000000", "train.checkpoint_dir=" + folder},
          signal_when("RANK", 1, folder + "/step-00000002.safetensors", "KILL"));
  EXPECT_EQ(outcome.status, 128 + 9) << "the launcher's own timeout gives 124";
  EXPECT_THAT(outcome.err, testing::ContainsRegex("ringfault: .*rank 1 .process 1, node 1"));
}

TEST_F(RealNccl, TheSitesNetworkPluginOutlivesARecovery) {
  const std::string vendor =
      "export NCCL_NET_PLUGIN='" + built_file("tests/libnccl-net-vendor.so") + "'\n";
  const Outcome outcome = run({kBadGpu}, vendor);
  EXPECT_EQ(portable_part(outcome).at("recoveries").size(), 1);
  EXPECT_THAT(transports_of(outcome), testing::Each(testing::StartsWith("NET/Vendor")));
  if (!version_.starts_with("2.28") && !version_.starts_with("2.29")) return;

  // If the user takes that protection away, the job does not go on over another network.
  const Outcome lost = run({kBadGpu}, vendor + "export NCCL_NET_PLUGIN_REF_COUNT=0");
  EXPECT_EQ(lost.status, 3);
  EXPECT_THAT(lost.err,
              HasSubstr("uses the network Socket in process 1, but the job began on Vendor"));
}

TEST_F(RealNccl, AFailureQuotesItsWarningAndASiteStillSeesAllWarnings) {
  const char* no_network = "export NCCL_NET=Nowhere\n";
  const char* logged = "NCCL WARN Failed to initialize any NET plugin";
  const Outcome quiet = run({}, no_network);
  EXPECT_EQ(quiet.status, 3);
  EXPECT_THAT(quiet.err, HasSubstr("it warned: Failed to initialize any NET plugin"));
  EXPECT_THAT(quiet.err, testing::Not(HasSubstr(logged)));
  EXPECT_THAT(run({}, std::string(no_network) + "export NCCL_DEBUG=WARN").err, HasSubstr(logged));
}

TEST_F(RealNccl, TheReportedTeardownHangWaitsForIt) {
  const Outcome outcome =
      run_program({"run", "nccl-2570", "--json", "--set=cluster.device=" + device_}, exports());
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json result = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(result["teardown"]["communicator"], "NCCL " + version_);
  EXPECT_EQ(result["report"]["ran_on"], on_gpu() ? "real" : "model");
}

}  // namespace
}  // namespace ringfault::test
