#include "ringfault/net/nccl/library.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "ringfault/core/error.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/shared_library.hpp"

namespace ringfault::nccl {

const Library& Library::get() {
  static const Library library;
  return library;
}

Library::Library() {
  // Otherwise NCCL 2.28 and 2.29 unload the site's network plug-in with the last communicator and
  // forget its name, so that the ring would go on over TCP after a recovery.
  setenv("NCCL_NET_PLUGIN_REF_COUNT", "1", 0);
  const SharedLibrary file(environment("RINGFAULT_NCCL").value_or("libnccl.so.2"),
                           "NCCL (RINGFAULT_NCCL names its file)");
  path = file.path();
  Result (*get_version)(int*) = nullptr;
  file.bind(get_version, "ncclGetVersion");
  int code = 0;
  get_version(&code);
  // Up to 2.8 the minor version had one digit.
  const int major_step = code < 10'000 ? 1'000 : 10'000;
  version = fmt::format("{}.{}.{}", code / major_step, code % major_step / 100, code % 100);
  if (code < kOldestVersion) {
    throw RunError(fmt::format("{} is NCCL {}, and 2.14 or later is needed", path, version));
  }
  file.bind(get_error_string, "ncclGetErrorString");
  file.bind(get_unique_id, "ncclGetUniqueId");
  file.bind(comm_init_rank_config, "ncclCommInitRankConfig");
  file.bind(comm_get_async_error, "ncclCommGetAsyncError");
  file.bind(comm_finalize, "ncclCommFinalize");
  file.bind(comm_destroy, "ncclCommDestroy");
  file.bind(comm_abort, "ncclCommAbort");
  file.bind(group_start, "ncclGroupStart");
  file.bind(group_end, "ncclGroupEnd");
  file.bind(send, "ncclSend");
  file.bind(recv, "ncclRecv");
  file.bind(all_reduce, "ncclAllReduce");
}

std::string Library::explain(Result result) const {
  const std::string warning = last_message_in(log.text(), "NCCL WARN ");
  return get_error_string(result) +
         (warning.empty() ? "" : fmt::format("; it warned: {}", warning));
}

}  // namespace ringfault::nccl
