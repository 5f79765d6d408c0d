#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ringfault/link/model/line.hpp"

namespace ringfault::link {

// Frame `number` of a RoCEv2 SEND of `message`, from its Ethernet header to its CRC. The message
// is whole 4-byte words.
std::vector<std::byte> make_frame(std::span<const std::byte> message, std::int64_t number,
                                  Line line);

// Whether both Ethernet's CRC and RoCE's invariant CRC are right.
bool passes_crcs(std::span<const std::byte> frame);

}  // namespace ringfault::link
