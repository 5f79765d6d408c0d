#include "ringfault/sim/calibration.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "support/program.hpp"
#include "support/runs.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

// Of 4 ranks at 7 us and 20 GB/s.
std::string ring_table(const char* prefix = "", const char* line_end = "\n") {
  std::string text;
  for (int rank = 0; rank < 4; ++rank) {
    text += fmt::format("{}#  Rank  {} Group  0 Pid 1 on host{} device  0 [0x07] A GPU{}", prefix,
                        rank, rank / 2, line_end);
  }
  for (std::int64_t size = 1024; size < 2'000'000'000; size *= 4) {
    const auto bytes = static_cast<double>(size);
    const double us = 6 * (7 + bytes / 4 / 20e3);
    const std::string half =
        fmt::format("{:.4f} {:.2f} {:.2f} 0", us, bytes / us / 1e3, 1.5 * bytes / us / 1e3);
    text += fmt::format("{0} {1} {2} float sum -1 {3} {3}{4}host0:1:1 [0] NCCL INFO 3 of 4{4}",
                        prefix, size, size / 4, half, line_end);
  }
  return text;
}

TEST(Calibration, RecoversTheNumbersOfAPerfectRing) {
  const Scratch scratch;
  for (const std::string& text :
       {ring_table(), "\xEF\xBB\xBFMy run\r\n\r\n" + ring_table("", "\r\n"), ring_table("0: "),
        ring_table("[1,0]<stdout>:")}) {
    const sim::Calibration calibration(
        sim::AllReduceTable::read(scratch.write("t", text), std::nullopt));
    EXPECT_NEAR(calibration.fit.latency.count(), 7e-6, 1e-10);
    EXPECT_NEAR(calibration.fit.bytes_per_second, 20e9, 1e3);
    EXPECT_EQ(calibration.table.nodes, 2);
    EXPECT_EQ(calibration.table.gpu, "A GPU");
  }
}

TEST(Calibration, SetsAScenariosNetworkAndSaysHowFarItExtrapolates) {
  const Scratch scratch;
  const nlohmann::json result =
      json_of({"sim", "/dev/null", "--set=cluster.nodes=4096", "--set=sim.engine=fast",
               "--set=sim.gradient_size=256MiB", "--calibrate", scratch.write("t", ring_table())});
  EXPECT_NEAR(result.at("clean_step_seconds"), 8190 * (7e-6 + 65536 / 20e9), 1e-6);
  EXPECT_EQ(result.at("extrapolation").at("ranks"), 1024);
  EXPECT_EQ(result.at("extrapolation").at("chunk_size"), 4)
      << "the smallest fitted chunk has 256 KiB";
  EXPECT_THAT(result.at("not_modelled").dump(), HasSubstr("NVLS"));
}

TEST(Calibration, RefusesATableThatWouldGiveAWrongFit) {
  const Scratch scratch;
  const std::string table = ring_table();
  const std::string rows = table.substr(table.find(" 1024"));
  const auto refusal = [&](const std::string& text, std::optional<int> ranks = std::nullopt) {
    return refusal_of([&] {
      const sim::Calibration fit(sim::AllReduceTable::read(scratch.write("t", text), ranks));
    });
  };
  EXPECT_THAT(refusal(rows), HasSubstr("--ranks gives their number"));
  EXPECT_THAT(refusal(rows, 8), HasSubstr("that of an all-reduce of 8 ranks is 1.750"));
  EXPECT_THAT(refusal(table + table), HasSubstr("t:31: the sizes start again"));
  EXPECT_THAT(refusal(table + "4294967296 1073741824 float sum -1 3221"), HasSubstr("cut short"));
  EXPECT_THAT(refusal(table.substr(0, table.find(" 262144 65536"))), HasSubstr("measure larger"));
  EXPECT_THAT(refusal("# Collective test starting: all_gather_perf\n" + table),
              HasSubstr("t:1: is another collective's"));
}

TEST(Calibration, PredictsRealMeasurements) {
  const std::string folder = shared_file("samples/nccl-tests/");
  if (folder.empty()) GTEST_SKIP() << "../shared/samples is not there";
  const nlohmann::json h100 = json_of({"sim", "--calibrate", folder + "h100-10n-1gpu.txt"});
  EXPECT_EQ(h100.at("ranks"), 10);
  EXPECT_NEAR(h100.at("bytes_per_second"), 49.0e9, 0.2e9);
  EXPECT_LT(h100.at("error").at("largest"), 0.03);
  EXPECT_LT(h100.at("held_out_error").at("mean"), 0.01);
  EXPECT_LT(h100.at("held_out_error").at("largest"), 0.03);
  const nlohmann::json a100 = json_of({"sim", "--calibrate", folder + "abci-a100-02n.txt",
                                       "--against", folder + "abci-a100-04n.txt"});
  EXPECT_EQ(a100.at("against").at("nodes"), 4);
  EXPECT_LT(a100.at("against").at("error").at("mean"), 0.1);
}

}  // namespace
}  // namespace ringfault::test
