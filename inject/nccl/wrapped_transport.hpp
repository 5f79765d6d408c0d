#pragma once

#include <string>

#include "ringfault/inject/nccl/net_abi.hpp"
#include "ringfault/net/nccl/symbol_table.hpp"

namespace ringfault::nccl {

// The transport that NCCL would have used without ringfault's plug-in.
struct WrappedTransport {
  // Tries the transports in NCCL's own order, and returns the first that starts: the plug-ins that
  // follow "ringfault" in NCCL_NET_PLUGIN or else libnccl-net.so, then IB, then Socket. `own` is
  // the table that NCCL has loaded, and `abi` is its version. Throws RunError, also if a plug-in
  // that the user named does not start.
  static WrappedTransport start(const Net& own, int abi, const SymbolTable& nccl,
                                const InitCall& call);

  const Net* net = nullptr;
  // Why the transports before it were passed over, as in "IB did not start". It may be empty.
  std::string passed_over;
};

// The transport that NCCL_NET asks for, or empty if any will do.
std::string wanted_transport();

// NCCL unloads a plug-in with the last communicator, and 2.28 and 2.29 then go on without it. This
// keeps NCCL from unloading `own`. It returns false if a later communicator could still lose it.
bool prevent_unloading(const Net& own, int abi, const SymbolTable& nccl);

}  // namespace ringfault::nccl
