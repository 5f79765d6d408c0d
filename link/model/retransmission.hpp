#pragma once

#include <optional>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/link/model/network.hpp"
#include "ringfault/link/model/port_counters.hpp"

namespace ringfault::link {

// Frames `first` to `end` - 1 of a message.
struct Frames {
  std::int64_t first = 0, end = 0;

  std::int64_t count() const { return end - first; }
};

// Sends the frames back to back, and returns the first run of them that is lost.
using Transmit = FunctionRef<std::optional<Frames>(Frames frames, bool resent)>;

// Gets a message across, counts what that took, and returns how much later it is whole than on a
// clean link. A message that runs out of retries is counted as a failure, and ends there. If
// it is `followed` at once by another, that one shows a gap at its end.
Duration deliver(std::int64_t frames, const Network& network, Transmit transmit,
                 PortCounters& counters, bool followed = false);

}  // namespace ringfault::link
