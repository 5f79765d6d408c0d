#pragma once

#include <cstddef>
#include <span>

#include "ringfault/link/model/port_counters.hpp"

namespace ringfault::link {

// Where on the line a bit of a block's bytes travels. Bit 0 is the lowest of byte 0.
std::int64_t line_bit_of(std::int64_t data_bit, Line line);

// Encodes a block's bytes, flips these bits of the line, and decodes. `bytes` becomes what the
// decoder made of them, and the result is false if it gave up on a codeword. Codewords without an
// error are neither coded nor counted.
bool pass_through_fec(std::span<std::byte> bytes, std::span<const int> wrong_bits, Line line,
                      PortCounters& counters);

}  // namespace ringfault::link
