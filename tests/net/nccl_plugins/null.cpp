// A network plug-in with GPUDirect whose sends are done at once and go nowhere. The tests and the
// benchmark wrap it where they call ringfault's plug-in without NCCL.
#include "ringfault/inject/nccl/net_abi.hpp"

namespace ringfault::nccl {
namespace {

constexpr Net kNull{
    .name = "Null",
    .init = [](void**, std::uint64_t, void*, void*, void*) { return kSuccess; },
    .devices =
        [](int* count) {
          *count = 1;
          return kSuccess;
        },
    .get_properties =
        [](int, NetProperties* properties) {
          *properties = {.pointer_kinds = 7};
          return kSuccess;
        },
    .isend =
        [](void* connection, void*, std::size_t, int, void*, void*, void** request) {
          // A connection is the count of its sends.
          ++*static_cast<std::int64_t*>(connection);
          *request = connection;
          return kSuccess;
        },
    .test =
        [](void*, int* done, int*) {
          *done = 1;
          return kSuccess;
        },
    .close_send = [](void*) { return kSuccess; },
    .finalize = [](void*) { return kSuccess; }};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
Net ncclNetPlugin_v11 = kNull, ncclNetPlugin_v12 = kNull;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace ringfault::nccl
