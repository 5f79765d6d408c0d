#pragma once

#include <optional>

#include "ringfault/cli/print/selftest_report.hpp"
#include "ringfault/core/units.hpp"
#include "ringfault/kernels/selftest/selftest.hpp"

namespace ringfault::cli {

// One piece of hardware, which both back ends are set to. `fast` is null without a fast path.
struct SelftestSubject {
  const Backend& exact;
  const Backend* fast;
  std::string hardware;
};

// The operations, the soaks and the bandwidth. Without a duration, only a GPU is soaked.
void examine_device(SelftestReport& report, const selftest::Reference& reference,
                    const SelftestSubject& subject, std::optional<Duration> duration);

// NCCL between all of the back end's hardware.
void examine_nccl(SelftestReport& report, Backend& backend);

}  // namespace ringfault::cli
