// A vendor's network plug-in for the real NCCL, under the name "Vendor". It sends over NCCL's own
// Socket transport. Like many vendors' releases, it has version 10 of the interface, which NCCL
// converts.
#include <array>
#include <cstring>

#include "ringfault/inject/nccl/net_abi.hpp"
#include "ringfault/net/nccl/symbol_table.hpp"

namespace ringfault::nccl {
namespace {

// Version 10 has no context, and its properties end before the last field of version 11's.
struct NetV10 {
  const char* name;
  Result (*init)(void* logger, void* profiler);
  Result (*devices)(int* count);
  Result (*get_properties)(int device, void* properties);
  Result (*listen)(int device, void* handle, void** listener);
  Result (*connect)(int device, void* config, void* handle, void** connection, void** offload);
  // From `accept` to `make_v_device`, as in version 11.
  std::array<void*, 14> unchanged;
};

const Net* sockets = nullptr;

Result get_properties(int device, void* properties) {
  constexpr std::size_t kV10Bytes = 104;
  std::array<std::uint64_t, 32> v11{};
  const Result result = sockets->get_properties(device, reinterpret_cast<NetProperties*>(&v11));
  std::memcpy(properties, &v11, kV10Bytes);
  return result;
}

Result listen(int device, void* handle, void** listener) {
  using Listen = Result (*)(void*, int, void*, void**);
  return reinterpret_cast<Listen>(sockets->listen)(nullptr, device, handle, listener);
}

Result connect(int device, void* /*config*/, void* handle, void** connection, void** offload) {
  using Connect = Result (*)(void*, int, void*, void**, void**);
  return reinterpret_cast<Connect>(sockets->connect)(nullptr, device, handle, connection, offload);
}

Result init(void* logger, void* profiler);

}  // namespace

extern "C" {
// NOLINTNEXTLINE(readability-identifier-naming)
NetV10 ncclNetPlugin_v10{"Vendor", init, nullptr, get_properties, listen, connect};
}

namespace {

Result init(void* logger, void* profiler) {
  sockets = static_cast<const Net*>(SymbolTable(logger).find("ncclNetSocket"));
  ncclNetPlugin_v10.devices = sockets->devices;
  std::memcpy(&ncclNetPlugin_v10.unchanged, &sockets->accept, sizeof ncclNetPlugin_v10.unchanged);
  void* context = nullptr;
  return sockets->init(&context, 0, nullptr, logger, profiler);
}

}  // namespace
}  // namespace ringfault::nccl
