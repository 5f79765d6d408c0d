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

// For work that takes and frees the same memory again and again, and would fault it in each time.
void keep_freed_memory();

std::string host_name();

// The machine as its scheduler knows it: RINGFAULT_NODE_NAME, else Slurm's name, else the host's.
// Empty in a Kubernetes pod without the first, since a pod's host name is not its node's.
std::string node_name();

// Nothing if the variable is unset or empty.
std::optional<std::string> environment(const char* name);

}  // namespace ringfault
