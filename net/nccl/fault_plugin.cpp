#include "ringfault/net/nccl/fault_plugin.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "ringfault/core/host.hpp"
#include "ringfault/core/plugin.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::nccl {
namespace {

constexpr const char* kFaultPluginName = "libnccl-net-ringfault.so";

}  // namespace

std::optional<std::string> fault_file() {
  return environment("RINGFAULT_FAULTS");
}

void preload_fault_plugin() {
  const std::string plugins = environment("NCCL_NET_PLUGIN").value_or("");
  if (std::ranges::count(split(plugins, ','), "ringfault") > 0)
    dlopen((plugin_folder() / kFaultPluginName).c_str(), RTLD_NOW);
}

FaultPluginTally fault_plugin_tally(bool end) {
  FaultPluginTally tally;
  void* plugin = dlopen(kFaultPluginName, RTLD_NOW | RTLD_NOLOAD);
  void* entry = plugin != nullptr ? dlsym(plugin, "ringfault_fault_tally") : nullptr;
  if (entry != nullptr) reinterpret_cast<void (*)(bool, FaultPluginTally*)>(entry)(end, &tally);
  return tally;
}

}  // namespace ringfault::nccl
