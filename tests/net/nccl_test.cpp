#include <nlohmann/json.hpp>

#include <cstdlib>

#include "ringfault/net/nccl/nccl_cases.hpp"
#include "support/launch.hpp"
#include "support/runs.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;

// Against a stand-in on the emulator, and against the real library where there is a GPU. A process
// loads one NCCL, which suits ctest's one test a process.
class Teardown : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    const bool real = GetParam();
    if (real && open_backend(BackendKind::automatic)->name() != "cuda") GTEST_SKIP() << "no GPU";
    if (!real) setenv("RINGFAULT_NCCL", RINGFAULT_STAND_IN_NCCL, 1);
    setenv("STAND_IN_FOLDER", scratch_.path().c_str(), 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    if (real == (nccl::Library::get().version == "2.99.0")) GTEST_SKIP() << "the other is loaded";
    backend_ = open_backend(real ? BackendKind::cuda : BackendKind::cuda_emulated);
    for (int rank = 0; rank < (real ? std::ssize(backend_->hardware()) : 2); ++rank) {
      devices_.push_back(owned_.emplace_back(backend_->open({})).get());
    }
  }

  void TearDown() override { unsetenv("RINGFAULT_NCCL"); }

  // The times of each rank's warnings must be these.
  std::vector<nccl::TeardownRecord> expect_run(const nccl::TeardownCase& teardown,
                                               const std::vector<double>& warnings, double end) {
    auto records = nccl::run_teardown(devices_, teardown);
    for (const nccl::TeardownRecord& record : records) {
      std::vector<double> times;
      times.reserve(record.warnings.size());
      for (const auto& warning : record.warnings) times.push_back(warning.time.count());
      EXPECT_EQ(times, warnings);
      EXPECT_EQ(record.destroy_returned.count(), end);
    }
    return records;
  }

  using Ending = nccl::TeardownCase::Ending;
  Scratch scratch_;
  std::unique_ptr<Backend> backend_;
  std::vector<std::unique_ptr<Device>> owned_;
  std::vector<Device*> devices_;
};

TEST_P(Teardown, WarnsOncePerRankAt5SecondsAndReturnsWhenTheGraphIsDestroyed) {
  int rank = 0;
  for (const auto& record : expect_run({"", 3, Duration(12), Ending::finalize}, {5}, 12)) {
    EXPECT_EQ(record.finalize_returned.count(), 12);
    EXPECT_THAT(record.warnings.at(0).text,
                testing::AllOf(testing::StartsWith("rank " + std::to_string(rank++)),
                               HasSubstr("5.0 s"), HasSubstr("3 captured operations")));
    EXPECT_LE(record.sleeps, 12 * 100) << "it sleeps, and does not spin";
  }
}

TEST_P(Teardown, IsSilentUnlessAGraphOutlives5Seconds) {
  expect_run({"", 3, Duration(0), Ending::finalize}, {}, 0);
  expect_run({"", 0, Duration(12), Ending::finalize}, {}, 0);
  expect_run({"", 3, Duration(4.5), Ending::finalize}, {}, 4.5);
}

TEST_P(Teardown, WatchesADestroyWithoutFinalize) {
  expect_run({"", 1, Duration(12), Ending::destroy_only}, {5}, 12);
}

TEST_P(Teardown, ANonblockingFinalizeReturnsAtOnceAndIsWatchedWhileItIsPolled) {
  for (const auto& record : expect_run({"", 2, Duration(12), Ending::nonblocking}, {5}, 12)) {
    EXPECT_EQ(record.finalize_returned.count(), 0);
  }
}

TEST_P(Teardown, RepeatsItsWarningAndCanTimeOut) {
  const nccl::TeardownCase long_lived{"", 2, Duration(70), Ending::finalize};
  expect_run(long_lived, {5, 35, 65}, 70);
  EXPECT_THAT([&] { nccl::run_teardown(devices_, long_lived, {.timeout = Duration(20)}); },
              testing::ThrowsMessage<RunError>(HasSubstr("has waited 20.0 s")));
}

INSTANTIATE_TEST_SUITE_P(On, Teardown, testing::Bool(),
                         [](const auto& test) { return test.param ? "gpu" : "stand_in"; });

class NcclJob : public testing::Test {
 protected:
  std::string stand_in() const {
    return " RINGFAULT_NCCL=" RINGFAULT_STAND_IN_NCCL " STAND_IN_FOLDER=" + scratch_.path() + " ";
  }

  static std::vector<std::string> words(const std::string& change) {
    return {"--json",
            "--set=cluster.nodes=3",
            "--set=train.steps=4",
            "--set=train.checkpoint_every=2",
            "--set=train.bucket_size=5KB",
            "--set=data.held_out_sequences=2",
            "--set=checks={nonfinite={}}",
            "--set=" + faults({"rank=0, step=3, kind='nan', lifetime='permanent'"}),
            "--set=cluster.device=cuda-emulated",
            "--set=" + change};
  }

  Outcome run(const std::string& change, const std::string& variables = "") {
    return run_tiny_program(words(change), variables + stand_in() + plain_launcher(scratch_, 4));
  }

  Scratch scratch_;
};

TEST_F(NcclJob, TheRingGivesTheBitsAndTransfersOfOneProcessAcrossAReplacement) {
  const Outcome outcome = run("cluster.transport=nccl");
  const nlohmann::json result = portable_part(outcome);
  EXPECT_EQ(result, portable_part(run_tiny_program(words("seed=1"))));
  EXPECT_EQ(result.at("recoveries").size(), 1);
  const nlohmann::json nccl = nlohmann::json::parse(outcome.out).at("nccl");
  EXPECT_EQ(nccl.at("version"), "2.99.0");
  EXPECT_EQ(nccl.at("transports"), nlohmann::json::array({"NET/StandIn/Shared"}));

  const nlohmann::json staged = portable_part(run("cluster.transport=host"));
  EXPECT_EQ(staged.at("fingerprint"), result.at("fingerprint"));
  EXPECT_GT(staged.at("device_to_host").at("bytes_per_step"), 1000);
}

TEST_F(NcclJob, WithoutASpareItsHealthyGpusTakeGuests) {
  std::vector<std::string> all = words("recovery.no_spare=shrink");
  all.insert(all.end(), {"--set=cluster.spare_nodes=0", "--set=cluster.nodes=4"});
  const nlohmann::json alone = portable_part(run_tiny_program(all));
  EXPECT_EQ(alone.at("recoveries").at(0).at("first_corrupted_step"), 3);
  all.emplace_back("--set=cluster.transport=nccl");
  EXPECT_EQ(portable_part(run_tiny_program(all, stand_in() + plain_launcher(scratch_, 4))), alone);
}

TEST_F(NcclJob, ItsOwnAllReduceIsCloseButNotExact) {
  const nlohmann::json native = portable_part(run("cluster.all_reduce=nccl"));
  const nlohmann::json ring = portable_part(run_tiny_program(words("cluster.device=cpu")));
  EXPECT_EQ(native.at("exact"), false);
  EXPECT_EQ(native.at("replicas_agree"), true);
  EXPECT_NE(native.at("fingerprint"), ring.at("fingerprint"));
  EXPECT_NEAR(native.at("held_out_loss"), ring.at("held_out_loss"), 1e-4);
}

TEST_F(NcclJob, SaysWhyItCannotRun) {
  const Outcome broken = run("cluster.transport=nccl", "STAND_IN_FAILS=1");
  EXPECT_EQ(broken.status, 3);
  EXPECT_THAT(broken.err,
              HasSubstr("on rank 1: unhandled system error; it warned: the cable is out"));
  EXPECT_THAT(run("cluster.transport=nccl", "STAND_IN_VERSION=2804").err,
              HasSubstr("is NCCL 2.8.4, and 2.14 or later is needed"));
  EXPECT_THAT(run_tiny_program(words("cluster.all_reduce=nccl")).err,
              HasSubstr("NCCL needs one process per GPU"));
  EXPECT_THAT(run_tiny_program({"--set=cluster.transport=nccl", "--set=cluster.device=cpu"},
                               plain_launcher(scratch_, 5))
                  .err,
              HasSubstr("NCCL needs GPUs, and this job runs on cpu"));
}

TEST_F(NcclJob, SelftestFailsWhenItCorruptsAMessage) {
  const Outcome outcome =
      run_program({"selftest", "--device=cuda-emulated"}, "STAND_IN_CORRUPTS=1" + stand_in());
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, testing::ContainsRegex("fast path +ok.*send and receive +FAILED"));
}

TEST_P(Teardown, AllOfSelftestsCasesPass) {
  const std::vector<nccl::CaseResult> results = nccl::run_cases(devices_);
  EXPECT_EQ(results.size(), 8);
  for (const auto& [name, failure] : results) EXPECT_EQ(failure, "") << name;
}

// The forms are those of the format strings in NCCL's src/transport.
TEST(NcclLog, NamesTheTransports) {
  EXPECT_THAT(nccl::transports_in(
                  "h:1:2 [0] NCCL INFO Channel 00/1 : 0[0] -> 1[1] via P2P/CUMEM/read\n"
                  "h:1:2 [0] NCCL INFO Channel 01 : 0[0] -> 1[1] via SHM/direct/direct\n"
                  "h:1:2 [0] NCCL INFO Channel 02/1 : 7[7] -> 8[0] [send] via NET/IB/3(5)/GDRDMA\n"
                  "h:1:2 [0] NCCL INFO Channel 02/1 : 7[7] -> 8[0] [receive] via NET/IB/2/GDRDMA\n"
                  "h:1:2 [0] NCCL INFO loaded via dlopen\n"),
              testing::ElementsAre("NET/IB/GDRDMA", "P2P/CUMEM/read", "SHM"));
}

}  // namespace
}  // namespace ringfault::test
