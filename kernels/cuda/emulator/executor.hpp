#pragma once

#include <array>
#include <cstdint>

#include "ringfault/core/function_ref.hpp"

// Runs CUDA kernels on the calling thread. A CUDA thread that must wait is parked on a fiber.
// Blocks, and the threads that are ready, run in an order drawn from a seed, so that a missing
// barrier or an order-dependent sum changes the result.
namespace ringfault::emulator {

inline constexpr unsigned kWarpSize = 32;

struct Index {
  unsigned x = 0;
};

struct Position {
  Index thread, block, threads, blocks;
};

// Of the CUDA thread that is running.
inline thread_local Position position;

// A wait that can never end, or a shape that CUDA would refuse, is a RunError.
void run_grid(unsigned blocks, unsigned threads, std::uint64_t seed, FunctionRef<void()> kernel);

void wait_for_block();

using LaneWords = std::array<std::uint32_t, 6>;
using WarpWords = std::array<LaneWords, kWarpSize>;

// All 32 lanes must call it. The result holds until the lane calls it again.
const WarpWords& gather_in_warp(const LaneWords& own);

}  // namespace ringfault::emulator
