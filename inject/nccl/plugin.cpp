// The entry points of libnccl-net-ringfault.so. NCCL calls `init` for each communicator. The first
// call chooses the wrapped transport and copies its functions into our table, so a process without
// a fault never comes through here again for a message.
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/inject/nccl/sender.hpp"
#include "ringfault/inject/nccl/wrapped_transport.hpp"

namespace ringfault::nccl {
namespace {

// NCCL's threads can outlive the static objects, so this is never destroyed.
struct Plugin {
  const Net* wrapped = nullptr;
  // Null without RINGFAULT_FAULTS.
  std::unique_ptr<Sender> sender;
  // NCCL skips a plug-in whose name is not the one in NCCL_NET.
  std::string name = environment("NCCL_NET").value_or("ringfault");
  pid_t process = getpid();
};
Plugin& plugin = *new Plugin;

// If a plug-in's `init` fails, NCCL goes on over another transport, and the drill would test
// nothing. So the process ends, with the statuses of the ringfault program.
[[noreturn]] void end_process(const std::exception& error) {
  print_message(error.what());
  std::fflush(nullptr);
  std::_Exit(dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 3);
}

// Without GPUDirect, NCCL stages each message in host memory, where a fault can change it.
Result get_host_properties(int device, NetProperties* properties) {
  const Result result = plugin.wrapped->get_properties(device, properties);
  if (result != kSuccess) return result;
  if ((properties->pointer_kinds & kHostPointers) == 0 || properties->offload != 0) {
    end_process(RunError(fmt::format(
        "{} does not send from host memory, so it can be given [[links]] but not [[faults]]",
        plugin.wrapped->name)));
  }
  properties->pointer_kinds = kHostPointers;
  return kSuccess;
}

void intercept_sends(Net& own) {
  own.isend = [](void* connection, void* data, std::size_t size, int tag, void* memory,
                 void* profile, void** request) {
    try {
      return plugin.sender->isend(*plugin.wrapped, connection, tag,
                                  {{static_cast<std::byte*>(data), size}, memory, profile},
                                  request);
    } catch (const std::exception& error) {
      end_process(error);
    }
  };
  own.test = [](void* request, int* done, int* sizes) {
    return Sender::test(*plugin.wrapped, request, done, sizes);
  };
  own.close_send = [](void* connection) {
    return plugin.sender->close_send(*plugin.wrapped, connection);
  };
}

void start(Net& own, int abi, const InitCall& call) {
  if (const auto path = fault_file()) plugin.sender = std::make_unique<Sender>(*path);
  // The logger is a function of the NCCL that loaded us.
  const SymbolTable nccl(call.logger);
  const WrappedTransport wrapped = WrappedTransport::start(own, abi, nccl, call);
  if (!prevent_unloading(own, abi, nccl) && plugin.sender) {
    throw RunError(
        "this NCCL drops a plug-in with the job's last communicator, and goes on without it; set "
        "NCCL_NET_PLUGIN_REF_COUNT=1");
  }
  plugin.wrapped = wrapped.net;
  if (!environment("NCCL_NET")) plugin.name += std::string("/") + wrapped.net->name;
  const auto own_init = own.init;
  own = *wrapped.net;
  own.name = plugin.name.c_str();
  own.init = own_init;
  if (!plugin.sender) return;
  if (plugin.sender->reads_messages()) own.get_properties = get_host_properties;
  if (plugin.sender->has_faults()) intercept_sends(own);
  plugin.sender->announce(
      wrapped.net->name +
      (wrapped.passed_over.empty() ? "" : fmt::format(", because {}", wrapped.passed_over)));
}

// NCCL holds a lock of its own during this call.
Result init(Net& own, int abi, const InitCall& call) {
  if (plugin.wrapped != nullptr) return call.on(*plugin.wrapped);
  try {
    start(own, abi, call);
    return kSuccess;
  } catch (const std::exception& error) {
    if (fault_file()) end_process(error);
    print_message(fmt::format("{}; NCCL goes on without this plug-in", error.what()));
    return kSystemError;
  }
}

template <Net& Own, int Abi>
Net table_before_init() {
  return {.name = plugin.name.c_str(),
          .init =
              [](void** context, std::uint64_t communicator, void* config, void* logger,
                 void* profiler) {
                return init(Own, Abi, {context, communicator, config, logger, profiler});
              },
          .finalize = [](void* /*context*/) { return kSuccess; }};
}

Result refuse_old_nccl(void** /*context*/, std::uint64_t /*communicator*/, void* /*config*/,
                       void* /*logger*/, void* /*profiler*/) {
  if (fault_file()) end_process(RunError("RINGFAULT_FAULTS needs NCCL 2.28 or later"));
  return kSystemError;
}

[[gnu::destructor]] void summarize() {
  if (getpid() != plugin.process || !fault_file()) return;
  if (plugin.sender) return plugin.sender->summarize();
  print_message("no fault fired, because NCCL never started this plug-in");
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

Net ncclNetPlugin_v11 = table_before_init<ncclNetPlugin_v11, 11>();
Net ncclNetPlugin_v12 = table_before_init<ncclNetPlugin_v12, 12>();
// NCCL 2.13 to 2.27 look for this one. Every version of the table starts with these two fields.
Net ncclNetPlugin_v6{.name = plugin.name.c_str(), .init = refuse_old_nccl};

void ringfault_fault_tally(bool end, FaultPluginTally* tally) {
  if (plugin.sender) *tally = plugin.sender->tally(end);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace ringfault::nccl
