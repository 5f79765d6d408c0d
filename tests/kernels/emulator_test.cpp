#include <gtest/gtest.h>

#include <set>
#include <vector>

#include "ringfault/core/error.hpp"
#include "ringfault/kernels/cuda/emulator/cuda_runtime.hpp"

namespace ringfault::test {
namespace {

// Each thread writes its number and reads its neighbour's.
std::vector<unsigned> neighbours(bool with_barrier, std::uint64_t seed) {
  std::vector<unsigned> shared(64, 999);
  std::vector<unsigned> seen(64);
  emulator::run_grid(1, 64, seed, [&] {
    shared[threadIdx.x] = threadIdx.x;
    if (with_barrier) __syncthreads();
    seen[threadIdx.x] = shared[(threadIdx.x + 1) % 64];
  });
  return seen;
}

TEST(Emulator, ExposesAMissingBarrier) {
  std::vector<unsigned> expected(64);
  for (unsigned i = 0; i < 64; ++i) expected[i] = (i + 1) % 64;
  EXPECT_EQ(neighbours(true, 1), expected);
  EXPECT_NE(neighbours(false, 1), expected);
  EXPECT_NE(neighbours(false, 1), neighbours(false, 2));
  EXPECT_EQ(neighbours(false, 1), neighbours(false, 1));
}

TEST(Emulator, ExposesASumThatDependsOnTheOrderOfBlocks) {
  std::set<float> totals;
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    float total = 0;
    emulator::run_grid(200, 1, seed, [&] { total += 1.0F / static_cast<float>(1 + blockIdx.x); });
    totals.insert(total);
  }
  EXPECT_GT(totals.size(), 1);
}

TEST(Emulator, LetsTheSanitizerSeeAnOverrun) {
#ifdef RINGFAULT_SANITIZE
  void* memory = nullptr;
  cudaMalloc(&memory, 63 * sizeof(float));
  const auto kernel = [&] { static_cast<float*>(memory)[threadIdx.x] = 1; };
  EXPECT_DEATH(emulator::run_grid(1, 64, 1, kernel), "heap-buffer-overflow");
  cudaFree(memory);
#else
  GTEST_SKIP() << "runs in `make sanitize`";
#endif
}

TEST(Emulator, ShufflesStayWithinAWarp) {
  std::vector<unsigned> sums(64);
  emulator::run_grid(1, 64, 1, [&] {
    unsigned sum = threadIdx.x;
    for (int half = 16; half > 0; half /= 2) sum += __shfl_xor_sync(~0U, sum, half);
    sums[threadIdx.x] = sum;
  });
  for (unsigned i = 0; i < 64; ++i) EXPECT_EQ(sums[i], i < 32 ? 496 : 1520);
}

TEST(Emulator, ReportsAShuffleThatALaneSkips) {
  const auto divergent = [] {
    if (threadIdx.x != 5) __shfl_xor_sync(~0U, 1, 1);
  };
  EXPECT_THROW(emulator::run_grid(1, 32, 1, divergent), RunError);
  EXPECT_EQ(neighbours(true, 1).front(), 1) << "it must be usable afterwards";
}

}  // namespace
}  // namespace ringfault::test
