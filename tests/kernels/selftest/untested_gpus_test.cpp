#include <nlohmann/json.hpp>

#include "ringfault/kernels/selftest/gpu_signs.hpp"
#include "support/launch.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

// Shell text that gives a program the stand-in for NVIDIA's driver, with these answers.
std::string with_driver(const std::string& answers) {
  return "unset CUDA_VISIBLE_DEVICES; export LD_LIBRARY_PATH=" +
         built_file("tests/stand-in-driver") + " " + answers + ";";
}

nlohmann::json failed_report(const std::vector<std::string>& words, const std::string& launcher,
                             int status = 1) {
  const Outcome outcome = run_program(words, launcher);
  EXPECT_EQ(outcome.status, status) << outcome.err;
  nlohmann::json report = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(report.at("passed"), false);
  return report;
}

class WithoutGpus : public testing::Test {
 protected:
  void SetUp() override {
    if (selftest::read_gpu_signs().on_machine() > 0) GTEST_SKIP() << "this machine has a GPU";
  }
};

TEST_F(WithoutGpus, SelftestPassesAndSaysThatItTestedOnlyTheCpu) {
  const Outcome outcome = run_program({"selftest"}, with_driver("STAND_IN_STATUS=100"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, testing::EndsWith("tested only the CPU: this machine has no GPU\n"));
  const nlohmann::json report = json_of({"selftest", "--gpus=0"});
  EXPECT_EQ(report.at("passed"), true);
  EXPECT_EQ(report.at("only_cpu"), true);
}

TEST_F(WithoutGpus, SelftestFailsOnADriverThatDoesNotStart) {
  EXPECT_THAT(failed_report({"selftest", "--json"}, with_driver("STAND_IN_STATUS=803"))["summary"],
              testing::HasSubstr("fails to start, with CUDA error 803"));
}

TEST_F(WithoutGpus, SelftestFailsOnGpusThatItHasNoPlugInFor) {
  const Scratch empty;
  const nlohmann::json report = failed_report(
      {"selftest", "--json"}, with_driver("STAND_IN_GPUS=2 RINGFAULT_PLUGIN_DIR=" + empty.path()));
  EXPECT_EQ(report.at("gpus"), nlohmann::json({{"on_machine", 2}, {"expected", 2}, {"tested", 0}}));
  EXPECT_THAT(report.at("skipped").at(0), testing::HasSubstr("there is no cuda plug-in"));
}

TEST(UntestedGpus, FailWhereTheFlagsAskForThem) {
  const std::string hidden = "CUDA_VISIBLE_DEVICES=";
  EXPECT_EQ(failed_report({"selftest", "--json", "--gpus", "2"}, hidden).at("summary"),
            "selftest FAILED: --gpus asks for 2 GPUs, and the selftest could test 0");
  failed_report({"selftest", "--json", "--gpus=1", "--device=cpu"}, hidden);
  failed_report({"selftest", "--json", "--device=cuda"}, hidden, 3);
  for (const char* flag : {"--gpus=1.5", "--gpus=-1", "--gpus=all", "--without=cuda"}) {
    EXPECT_EQ(run_program({"selftest", flag}).status, 2) << flag;
  }
}

TEST(UntestedGpus, ALibraryThatIsMissingLeavesTheSelftestIncomplete) {
  const nlohmann::json report =
      failed_report({"selftest", "--json", "--device=cuda-emulated", "--without=cublas"},
                    "RINGFAULT_NCCL=/missing/libnccl.so.2", 3);
  EXPECT_EQ(report.at("incomplete"), true);
  EXPECT_THAT(report.at("summary"), testing::HasSubstr("INCOMPLETE: the tests of NCCL did not"));
  EXPECT_EQ(report.at("gpus").at("tested"), 0) << "the emulator is not a GPU";
}

TEST_F(WithoutGpus, AResumedJobRefusesANewNodeWhoseGpusItCannotUse) {
  const Scratch scratch;
  const auto start_on = [&](const std::string& hosts, const std::string& first) {
    return run_tiny_program({"--resume", "--set=cluster.device=auto", "--set=cluster.spare_nodes=0",
                             "--set=cluster.nodes=3", "--set=recovery.no_spare=restart",
                             "--set=train.checkpoint_dir=" + scratch.path("kept"),
                             "--set=" + faults({"rank=0, step=14, bit=22, lifetime='permanent'"})},
                            plain_launcher(scratch, 3,
                                           first + "hosts=(" + hosts +
                                               "); export RINGFAULT_NODE_NAME=${hosts[$RANK]}"));
  };
  ASSERT_EQ(start_on("a b c", "").status, 3);
  const Outcome refused = start_on("d b c", with_driver("STAND_IN_GPUS=8"));
  EXPECT_EQ(refused.status, 3);
  EXPECT_THAT(refused.err,
              testing::HasSubstr("the new node 0 fails its selftest: this machine has 8 GPUs"));
  EXPECT_EQ(start_on("e b c", "").status, 0);
}

}  // namespace
}  // namespace ringfault::test
