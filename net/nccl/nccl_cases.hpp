#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ringfault/net/nccl/communicator.hpp"

// What `selftest` asks of NCCL. Each device is one rank, on a thread of its own.
namespace ringfault::nccl {

struct TeardownCase {
  enum class Ending : std::uint8_t { finalize, destroy_only, nonblocking };

  const char* name;
  int captured_operations;
  // From the start of the teardown. At 0 the graph is gone before it.
  Duration graph_lives;
  Ending ending;
};

// On a clock that only sleeping advances, from the start of the teardown.
struct TeardownRecord {
  struct Warning {
    Duration time;
    std::string text;
  };

  std::vector<Warning> warnings;
  Duration finalize_returned{0}, destroy_returned{0};
  std::int64_t sleeps = 0;
};

std::span<const TeardownCase> teardown_cases();

// By rank. The clock and the warnings of `watchdog` are replaced.
std::vector<TeardownRecord> run_teardown(std::span<Device* const> devices,
                                         const TeardownCase& teardown,
                                         const WatchdogOptions& watchdog = {});

struct CaseResult {
  std::string name;
  // Empty if it passed.
  std::string failure;
};

// A ring of sends, an all-reduce, and every teardown case.
std::vector<CaseResult> run_cases(std::span<Device* const> devices);

}  // namespace ringfault::nccl
