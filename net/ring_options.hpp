#pragma once

#include <cstdint>
#include <string>

#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

// How the gradients of GPUs in different processes are averaged.
struct RingOptions {
  enum class Carrier : std::uint8_t { automatic, nccl, host };

  static RingOptions read(const Table& cluster) {
    RingOptions options{.carrier = static_cast<Carrier>(
                            cluster.choice("transport", "auto", {"auto", "nccl", "host"})),
                        .native = cluster.choice("all_reduce", "ring", {"ring", "nccl"}) == 1};
    if (options.native && options.carrier == Carrier::host) {
      cluster.fail("all_reduce", "cannot be \"nccl\" where cluster.transport is \"host\"");
    }
    if (options.native) options.carrier = Carrier::nccl;
    options.origin = cluster.where(options.native ? "all_reduce" : "transport");
    return options;
  }

  Carrier carrier = Carrier::automatic;
  // NCCL's own all-reduce in place of the ring.
  bool native = false;
  // For messages about NCCL.
  std::string origin;
};

}  // namespace ringfault
