#include "ringfault/kernels/cuda/emulator/executor.hpp"

#include <boost/context/detail/fcontext.hpp>

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "ringfault/core/error.hpp"

namespace ringfault::emulator {
namespace {

// Boost's fiber class unwinds stacks with an exception, which AddressSanitizer cannot follow.
namespace context = boost::context::detail;

constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kStackBytes = 128 << 10;

struct Fiber {
  std::unique_ptr<std::array<std::byte, kStackBytes>> stack =
      std::make_unique_for_overwrite<std::array<std::byte, kStackBytes>>();
  context::fcontext_t resume_point = nullptr;
};

struct Warp {
  // Two sets, since a fast lane can reach the next exchange before a slow one has read the last.
  std::array<std::array<std::uint64_t, kWarpSize>, 2> values;
  unsigned exchanges = 0;
  std::vector<unsigned> waiting;
};

// The running thread hands over directly to the next. One that ends leaves its fiber to a thread
// that has not started, so a kernel that never waits never switches.
class Executor {
 public:
  void run_grid(unsigned blocks, unsigned threads, std::uint64_t seed, FunctionRef<void()> kernel) {
    random_.seed(seed);
    kernel_ = &kernel;
    block_order_.resize(blocks);
    std::iota(block_order_.begin(), block_order_.end(), 0);
    std::shuffle(block_order_.begin(), block_order_.end(), random_);
    for (const unsigned block : block_order_) {
      position = {{0}, {block}, {threads}, {blocks}};
      run_block(threads);
    }
  }

  void wait_for_block() {
    at_barrier_.push_back(position.thread.x);
    release_barrier_if_full();
    park();
  }

  std::uint64_t exchange_in_warp(std::uint64_t value, unsigned lane_mask) {
    const unsigned thread = position.thread.x;
    Warp& warp = warps_[thread / kWarpSize];
    auto& values = warp.values[warp.exchanges % 2];
    values[thread % kWarpSize] = value;
    warp.waiting.push_back(thread);
    if (warp.waiting.size() == kWarpSize) {
      ++warp.exchanges;
      release(warp.waiting);
    }
    park();
    return values[(thread ^ lane_mask) % kWarpSize];
  }

 private:
  void run_block(unsigned threads) {
    unfinished_ = threads;
    ready_.resize(threads);
    std::iota(ready_.begin(), ready_.end(), 0);
    running_ = &host_;
    switch_to(next_fiber());
    if (unfinished_ == 0) return;
    *this = Executor();
    throw RunError(
        "emulated kernel: some threads wait at a barrier or shuffle that others never reach");
  }

  // Draws a ready thread, makes it the current one, and returns where it runs.
  Fiber* next_fiber() {
    if (ready_.empty()) return &host_;
    std::swap(ready_[random_() % ready_.size()], ready_.back());
    position.thread.x = ready_.back();
    ready_.pop_back();
    Fiber*& fiber = fiber_of_[position.thread.x];
    if (fiber != nullptr) return fiber;
    if (idle_.empty()) {
      Fiber& fresh = *fibers_.emplace_back(std::make_unique<Fiber>());
      fresh.resume_point =
          context::make_fcontext(fresh.stack->data() + kStackBytes, kStackBytes, serve);
      idle_.push_back(&fresh);
    }
    fiber = idle_.back();
    idle_.pop_back();
    return fiber;
  }

  void switch_to(Fiber* target) {
    if (target == running_) return;
    previous_ = std::exchange(running_, target);
    const context::transfer_t arrival = context::jump_fcontext(target->resume_point, this);
    previous_->resume_point = arrival.fctx;
  }

  void park() { switch_to(next_fiber()); }

  static void serve(context::transfer_t arrival) {
    Executor& self = *static_cast<Executor*>(arrival.data);
    self.previous_->resume_point = arrival.fctx;
    for (;;) {
      (*self.kernel_)();
      --self.unfinished_;
      self.idle_.push_back(std::exchange(self.fiber_of_[position.thread.x], nullptr));
      // As on a GPU, a barrier does not wait for threads that have ended.
      self.release_barrier_if_full();
      self.park();
    }
  }

  void release_barrier_if_full() {
    if (at_barrier_.size() == unfinished_) release(at_barrier_);
  }

  void release(std::vector<unsigned>& waiting) {
    ready_.insert(ready_.end(), waiting.begin(), waiting.end());
    waiting.clear();
  }

  std::minstd_rand random_;
  const FunctionRef<void()>* kernel_ = nullptr;
  std::vector<unsigned> block_order_, ready_, at_barrier_;
  std::array<Warp, kMostThreads / kWarpSize> warps_{};
  std::size_t unfinished_ = 0;

  Fiber host_{.stack = nullptr};
  Fiber* running_ = nullptr;
  Fiber* previous_ = nullptr;
  std::vector<std::unique_ptr<Fiber>> fibers_;
  std::vector<Fiber*> idle_;
  std::array<Fiber*, kMostThreads> fiber_of_{};
};

Executor& executor() {
  thread_local const auto instance = std::make_unique<Executor>();
  return *instance;
}

}  // namespace

void run_grid(unsigned blocks, unsigned threads, std::uint64_t seed, FunctionRef<void()> kernel) {
  if (blocks == 0 || threads == 0 || threads > kMostThreads) {
    throw RunError("emulated kernel: invalid launch configuration");
  }
  executor().run_grid(blocks, threads, seed, kernel);
}

void wait_for_block() {
  executor().wait_for_block();
}

std::uint64_t exchange_in_warp(std::uint64_t value, unsigned lane_mask) {
  return executor().exchange_in_warp(value, lane_mask);
}

}  // namespace ringfault::emulator
