#pragma once

#include <cstdint>

namespace ringfault {

// The cores that this process may run on.
int usable_cores();

// Bytes that this process can still take: the least that the system, its control groups and its
// address-space limit allow.
std::int64_t usable_memory();

}  // namespace ringfault
