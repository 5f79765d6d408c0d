#pragma once

#include <cstdint>
#include <optional>
#include <string>

// What a job of ours needs to know of ringfault's NCCL network plug-in, which is in inject/nccl.
namespace ringfault::nccl {

struct FaultPluginTally {
  void add(const FaultPluginTally& other) {
    processes += other.processes;
    injections += other.injections;
    changed += other.changed;
  }

  // Those in which the plug-in is armed.
  std::int64_t processes = 0;
  std::int64_t injections = 0;
  // The values that reached their receivers with other bits.
  std::int64_t changed = 0;
};

// The file that RINGFAULT_FAULTS names. A job that has one counts as injecting faults.
std::optional<std::string> fault_file();

// If NCCL_NET_PLUGIN names the plug-in, this loads the copy beside the program, so that NCCL finds
// it without a library path.
void preload_fault_plugin();

// This process's tally. With `end`, the plug-in injects no more from now on.
FaultPluginTally fault_plugin_tally(bool end = false);

}  // namespace ringfault::nccl
