#include "ringfault/inject/nccl/wrapped_transport.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::nccl {
namespace {

// NCCL's function that reads a plug-in of that version, and gives its table in NCCL's own layout.
using Adapter = const Net* (*)(void* library);

Adapter adapter_of(const SymbolTable& nccl, int abi) {
  const std::string name = fmt::format("getNcclNet_v{}", abi);
  return reinterpret_cast<Adapter>(nccl.find(fmt::format("_Z{}{}Pv", name.size(), name)));
}

// NCCL's own tables have the layout of the newest version that it knows.
bool has_layout(const SymbolTable& nccl, int abi) {
  return adapter_of(nccl, abi) != nullptr && adapter_of(nccl, abi + 1) == nullptr;
}

std::vector<std::string> named_plugins() {
  std::vector<std::string> names;
  const std::string list = environment("NCCL_NET_PLUGIN").value_or("");
  for (const std::string_view name : split(list, ',')) {
    // A vendor's plug-in may lie in a folder that has our name.
    const std::string_view file = name.substr(name.rfind('/') + 1);
    if (!name.empty() && file.find("ringfault") == std::string_view::npos) names.emplace_back(name);
  }
  return names;
}

void* open_plugin(const std::string& name) {
  void* library = dlopen(name.c_str(), RTLD_NOW);
  if (library != nullptr || name.find('/') != std::string::npos || name.ends_with(".so"))
    return library;
  return dlopen(fmt::format("libnccl-net-{}.so", name).c_str(), RTLD_NOW);
}

const Net* table_in(void* library, const std::string& name, int abi, const SymbolTable& nccl) {
  constexpr int kOldestThatNcclReads = 6;
  const auto exported = [&](int version) {
    return dlsym(library, fmt::format("ncclNetPlugin_v{}", version).c_str());
  };
  if (const void* table = exported(abi)) return static_cast<const Net*>(table);
  for (int older = abi - 1; older >= kOldestThatNcclReads; --older) {
    if (exported(older) == nullptr) continue;
    const Adapter adapter = adapter_of(nccl, older);
    if (has_layout(nccl, abi) && adapter != nullptr) return adapter(library);
    throw RunError(fmt::format(
        "the plug-in {} has version {} of NCCL's interface, and the converter to version {} "
        "cannot be reached in {}; use a newer plug-in, or the NCCL that pip installs",
        name, older, abi, nccl.path()));
  }
  return nullptr;
}

// Empty if it starts, and otherwise the reason.
std::string try_start(const Net& net, const InitCall& call) {
  const std::string wanted = wanted_transport();
  if (!wanted.empty() && lowercase(wanted) != lowercase(net.name))
    return fmt::format("is not the {} that NCCL_NET asks for", wanted);
  if (call.on(net) != kSuccess) return "did not start";
  int count = 0;
  if (net.devices(&count) == kSuccess && count > 0) return "";
  net.finalize(*call.context);
  return "has no device";
}

}  // namespace

std::string wanted_transport() {
  const std::string name = environment("NCCL_NET").value_or("");
  return lowercase(name) == "ringfault" ? "" : name;
}

WrappedTransport WrappedTransport::start(const Net& own, int abi, const SymbolTable& nccl,
                                         const InitCall& call) {
  std::vector<std::string> reasons;
  const auto starts = [&](const Net& candidate, const std::string& name) {
    const std::string reason = try_start(candidate, call);
    if (!reason.empty()) reasons.push_back(name + " " + reason);
    return reason.empty();
  };
  const std::vector<std::string> named = named_plugins();
  for (const std::string& name :
       named.empty() ? std::vector<std::string>{"libnccl-net.so"} : named) {
    if (lowercase(name) == "none") continue;
    void* library = open_plugin(name);
    if (library == nullptr) {
      const std::string error = dlerror();
      if (!named.empty() || !error.starts_with(name + ": cannot open"))
        reasons.push_back(fmt::format("{} does not load ({})", name, error));
      continue;
    }
    const Net* net = table_in(library, name, abi, nccl);
    if (net == nullptr) reasons.push_back(name + " is not a network plug-in for this NCCL");
    if (net != nullptr && net != &own && starts(*net, name)) return {net, listed(reasons)};
  }
  if (!named.empty() && !reasons.empty() && wanted_transport().empty())
    throw RunError(fmt::format("NCCL_NET_PLUGIN names a transport, but {}", listed(reasons)));

  for (const char* symbol : {"ncclNetIb", "ncclNetSocket"}) {
    const auto* net = static_cast<const Net*>(nccl.find(symbol));
    if (net == nullptr || !has_layout(nccl, abi)) {
      throw RunError(fmt::format(
          "NCCL's own transports cannot be reached in {}, which {}; use another NCCL, such as the "
          "one that pip installs, or name a plug-in as in NCCL_NET_PLUGIN=ringfault,ofi",
          nccl.path(), net == nullptr ? "has no symbol table" : "is newer than this plug-in"));
    }
    if (starts(*net, net->name)) return {net, listed(reasons)};
  }
  throw RunError("there is no transport to wrap: " + listed(reasons));
}

bool prevent_unloading(const Net& own, int abi, const SymbolTable& nccl) {
  // The start of NCCL's record of its first plug-in. NCCL unloads one only if it has its handle.
  struct Record {
    std::array<char, 255> name;
    void* handle;
    const Net* net;
  };
  for (const char* symbol : {"netPluginLibs", "_ZL13netPluginLibs"}) {
    auto* record = static_cast<Record*>(nccl.find(symbol));
    if (record == nullptr || record->net != &own) continue;
    record->handle = nullptr;
    return true;
  }
  return abi > kOldestNetAbi || environment("NCCL_NET_PLUGIN_REF_COUNT").value_or("0") != "0";
}

}  // namespace ringfault::nccl
