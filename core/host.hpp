#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ringfault {

// The cores that this process may run on.
int usable_cores();

// Bytes that this process can still take: the least that the system, its control groups and its
// address-space limit allow.
std::int64_t usable_memory();

std::string host_name();

// Nothing if the variable is unset or empty.
std::optional<std::string> environment(const char* name);

}  // namespace ringfault
