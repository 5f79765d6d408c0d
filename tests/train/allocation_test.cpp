#include <atomic>
#include <cerrno>

#include "support/runs.hpp"

namespace {
std::atomic<std::int64_t> allocations = 0;
}

// glibc lets a program replace its allocator, and keeps the original under these names.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}
}

namespace ringfault::test {
namespace {

TEST(Training, AStepWithAllChecksAllocatesNothing) {
  for (const char* variant : {"model.precision=fp32", "model.precision=bf16", "model.tied=false"}) {
    const RunConfig config = tiny_config({variant, faults({"site='activation', step=100"})});
    LocalMachine local(config, 2);
    const std::int64_t at_start = allocations;
    Trainer trainer(config.training, local.machine());
    Injector injector(config.faults, config.training);
    Monitor monitor(config.checks, trainer, Flow::end_step);
    trainer.taps().attach(injector);
    trainer.taps().attach(monitor);
    const std::int64_t after_setup = allocations;
    ASSERT_GT(after_setup, at_start) << "allocations are not being counted";

    for (Step step = 1; step <= 20; ++step) {
      trainer.run_step(step);
      injector.collect(trainer);
    }
    EXPECT_EQ(allocations - after_setup, 0);
    EXPECT_THAT(monitor.scores(), testing::ElementsAre(0.0, 0.0, 0.0));
  }
}

}  // namespace
}  // namespace ringfault::test
