#include <gmock/gmock.h>

#include "ringfault/net/nccl/library.hpp"
#include "support/launch.hpp"

#ifdef RINGFAULT_HAS_NCCL
#include <fmt/core.h>
#include <nccl.h>
#endif

namespace ringfault::test {
namespace {

using testing::HasSubstr;

TEST(NcclLibrary, HasTheInterfaceThatIsDeclaredHere) {
#ifdef RINGFAULT_HAS_NCCL
  const ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
  EXPECT_EQ(nccl::Config().magic, theirs.magic);
  EXPECT_EQ(offsetof(nccl::Config, version), offsetof(ncclConfig_t, version));
  EXPECT_EQ(offsetof(nccl::Config, blocking), offsetof(ncclConfig_t, blocking));
  EXPECT_EQ(sizeof(nccl::UniqueId), sizeof(ncclUniqueId));
  EXPECT_EQ(nccl::kOldestVersion, NCCL_VERSION(2, 14, 0));
  EXPECT_EQ(
      (std::array{nccl::kSuccess, nccl::kInProgress, nccl::kBytes, nccl::kFloat32, nccl::kAverage}),
      (std::array<int, 5>{ncclSuccess, ncclInProgress, ncclInt8, ncclFloat32, ncclAvg}));

  setenv("RINGFAULT_NCCL", RINGFAULT_HAS_NCCL, 1);
  const nccl::Library& library = nccl::Library::get();
  unsetenv("RINGFAULT_NCCL");
  if (library.path != RINGFAULT_HAS_NCCL) GTEST_SKIP() << "another NCCL is loaded; use ctest";
  EXPECT_EQ(library.version, fmt::format("{}.{}.{}", NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH));
  // A call without a communicator makes it warn, and the warning must reach our log.
  nccl::Result state = 0;
  EXPECT_NE(library.explain(library.comm_get_async_error(nullptr, &state)).find("it warned"),
            std::string::npos);
#else
  GTEST_SKIP() << "no NCCL with its header beside the CUDA toolkit";
#endif
}

TEST(NcclLibrary, AJobSaysWhyItCannotUseIt) {
  const Scratch scratch;
  const std::string old = "RINGFAULT_NCCL=" + built_file("tests/libold_nccl.so") + " ";
  EXPECT_THAT(
      run_tiny_program({"--set=cluster.transport=nccl", "--set=cluster.device=cuda-emulated"},
                       old + plain_launcher(scratch, 5))
          .err,
      HasSubstr("is NCCL 2.8.4, and 2.14 or later is needed"));
  EXPECT_THAT(run_tiny_program({"--set=cluster.all_reduce=nccl"}).err,
              HasSubstr("NCCL needs one process per GPU"));
  EXPECT_THAT(run_tiny_program({"--set=cluster.transport=nccl"}, plain_launcher(scratch, 5)).err,
              HasSubstr("NCCL needs GPUs, and this job runs on cpu"));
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
