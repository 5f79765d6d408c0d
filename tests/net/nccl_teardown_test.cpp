#include "real_nccl.hpp"
#include "ringfault/kernels/backend.hpp"
#include "ringfault/net/nccl/nccl_cases.hpp"

namespace ringfault::test {
namespace {

using testing::HasSubstr;
using Ending = nccl::TeardownCase::Ending;

// One rank for each GPU, or two on the emulator.
struct Ranks {
  explicit Ranks(const std::string& device)
      : backend(open_backend(device == "cuda" ? BackendKind::cuda : BackendKind::cuda_emulated)) {
    for (int rank = 0; rank < (device == "cuda" ? std::ssize(backend->hardware()) : 2); ++rank)
      devices.push_back(owned.emplace_back(backend->open({})).get());
  }

  // The times of each rank's warnings must be these.
  std::vector<nccl::TeardownRecord> expect_run(const nccl::TeardownCase& teardown,
                                               const std::vector<double>& warnings,
                                               double end) const {
    auto records = nccl::run_teardown(devices, teardown);
    for (const nccl::TeardownRecord& record : records) {
      std::vector<double> times;
      times.reserve(record.warnings.size());
      for (const auto& warning : record.warnings) times.push_back(warning.time.count());
      EXPECT_EQ(times, warnings);
      EXPECT_EQ(record.destroy_returned.count(), end);
    }
    return records;
  }

  std::unique_ptr<Backend> backend;
  std::vector<std::unique_ptr<Device>> owned;
  std::vector<Device*> devices;
};

TEST_F(RealNccl, TeardownWarnsOncePerRankAt5SecondsAndReturnsWhenTheGraphIsDestroyed) {
  load_here();
  const Ranks ranks(device_);
  int rank = 0;
  for (const auto& record : ranks.expect_run({"", 3, Duration(12), Ending::finalize}, {5}, 12)) {
    EXPECT_EQ(record.finalize_returned.count(), 12);
    EXPECT_THAT(record.warnings.at(0).text,
                testing::AllOf(testing::StartsWith("rank " + std::to_string(rank++)),
                               HasSubstr("5.0 s"), HasSubstr("3 captured operations")));
    EXPECT_LE(record.sleeps, 12 * 100) << "it sleeps, and does not spin";
  }
}

TEST_F(RealNccl, TeardownIsSilentUnlessAGraphOutlives5Seconds) {
  load_here();
  const Ranks ranks(device_);
  ranks.expect_run({"", 3, Duration(0), Ending::finalize}, {}, 0);
  ranks.expect_run({"", 0, Duration(12), Ending::finalize}, {}, 0);
  ranks.expect_run({"", 3, Duration(4.5), Ending::finalize}, {}, 4.5);
}

TEST_F(RealNccl, TeardownWatchesADestroyWithoutFinalize) {
  load_here();
  const Ranks ranks(device_);
  ranks.expect_run({"", 1, Duration(12), Ending::destroy_only}, {5}, 12);
}

TEST_F(RealNccl, TeardownWatchesANonblockingFinalizeThatReturnsAtOnce) {
  load_here();
  const Ranks ranks(device_);
  for (const auto& record : ranks.expect_run({"", 2, Duration(12), Ending::nonblocking}, {5}, 12)) {
    EXPECT_EQ(record.finalize_returned.count(), 0);
  }
}

TEST_F(RealNccl, TeardownRepeatsItsWarningAndCanTimeOut) {
  load_here();
  const Ranks ranks(device_);
  const nccl::TeardownCase long_lived{"", 2, Duration(70), Ending::finalize};
  ranks.expect_run(long_lived, {5, 35, 65}, 70);
  EXPECT_THAT([&] { nccl::run_teardown(ranks.devices, long_lived, {.timeout = Duration(20)}); },
              testing::ThrowsMessage<RunError>(HasSubstr("has waited 20.0 s")));
}

TEST_F(RealNccl, PassesSelftestsTwoTransfersAndSixTeardownCases) {
  load_here();
  const std::vector<nccl::CaseResult> results = nccl::run_cases(Ranks(device_).devices);
  EXPECT_EQ(results.size(), 8);
  for (const auto& [name, failure] : results) EXPECT_EQ(failure, "") << name;
}

TEST_F(RealNccl, SelftestsTransfersFailOnOneGpuOnlyIfNothingIsMoved) {
  load_here();
  const Ranks ranks(device_);
  const auto failures = [&] {
    const auto results = nccl::run_cases(std::span(ranks.devices).first(1));
    return std::array{results.at(0).failure, results.at(1).failure};
  };
  EXPECT_THAT(failures(), testing::Each(""));
  // Only the stand-in's kernels can be made to do nothing.
  if (on_gpu()) return;
  setenv("STAND_IN_IDLE_KERNELS", "1", 1);
  EXPECT_THAT(failures(), testing::Each(HasSubstr("rank 0 has 0 for 1 at 1")));
}

}  // namespace
}  // namespace ringfault::test
