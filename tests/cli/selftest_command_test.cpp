#include <nlohmann/json.hpp>

#include "support/program.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

TEST(Selftest, PassesOnTheCpuAndShowsTheMissingGpu) {
  const Outcome outcome = run_program({"selftest", "--duration", "10ms"}, "CUDA_VISIBLE_DEVICES=");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              testing::ContainsRegex("matmul +ok.*under load +ok.*GB/s.*cuda: SKIPPED.*passed"));
  EXPECT_EQ(run_program({"selftest", "--device", "cuda"}, "CUDA_VISIBLE_DEVICES=").status, 3);
  EXPECT_EQ(run_program({"selftest", "--duration", "10"}).status, 2);
}

TEST(Selftest, AnEmulatedRunSaysSo) {
  const std::vector<std::string> words{"--set=cluster.device=cuda-emulated", "--set=train.steps=1"};
  EXPECT_THAT(run_tiny_program(words).out, testing::HasSubstr("emulated on the CPU, not a GPU"));
  const Outcome as_json = run_tiny_program({words[0], words[1], "--json"});
  EXPECT_EQ(nlohmann::json::parse(as_json.out).at("device"), "cuda-emulated");
}

}  // namespace
}  // namespace ringfault::test
