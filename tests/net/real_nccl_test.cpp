#include <gtest/gtest.h>

#include "ringfault/net/nccl/library.hpp"

#ifdef RINGFAULT_HAS_NCCL
#include <fmt/core.h>
#include <nccl.h>
#endif

namespace ringfault::test {
namespace {

// What can be held against the real library without a GPU.
TEST(RealNccl, HasTheInterfaceThatIsDeclaredHere) {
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
  EXPECT_NE(library.explain(library.state_of(nullptr, &state)).find("it warned"),
            std::string::npos);
#else
  GTEST_SKIP() << "no NCCL with its header beside the CUDA toolkit";
#endif
}

}  // namespace
}  // namespace ringfault::test
