#pragma once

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

// All 32 lanes must call it. Returns the value of lane (own ^ lane_mask).
std::uint64_t exchange_in_warp(std::uint64_t value, unsigned lane_mask);

}  // namespace ringfault::emulator
