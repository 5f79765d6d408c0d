#pragma once

#include <cstddef>
#include <cstdint>

#include "ringfault/net/nccl/library.hpp"

// NCCL's interface to a network transport, in its versions 11 (NCCL 2.28 and 2.29) and 12 (from
// 2.30). The two differ only behind the fields that are named here.
namespace ringfault::nccl {

inline constexpr int kOldestNetAbi = 11, kNewestNetAbi = 12;
inline constexpr Result kSystemError = 2, kRemoteError = 6;
// The bit of `pointer_kinds` for host memory. The others are for GPU memory.
inline constexpr int kHostPointers = 1;

// The start of ncclNetProperties_t.
struct NetProperties {
  char *name, *pci_path;
  std::uint64_t guid;
  int pointer_kinds;
  int registration_is_global, force_flush, speed, port;
  float latency;
  int most_connections, most_receives;
  // Not 0 if the GPU itself unpacks what arrives.
  int offload;
};

// ncclNet_t. The plug-in passes on the functions that are plain pointers here, and never calls
// them.
struct Net {
  const char* name;
  Result (*init)(void** context, std::uint64_t communicator, void* config, void* logger,
                 void* profiler);
  Result (*devices)(int* count);
  Result (*get_properties)(int device, NetProperties* properties);
  void *listen, *connect, *accept, *reg_mr, *reg_mr_dma_buf, *dereg_mr;
  // A null `request` means that the send cannot start yet, and NCCL will ask again. The tag is the
  // sender's rank in its communicator.
  Result (*isend)(void* connection, void* data, std::size_t size, int tag, void* memory,
                  void* profile, void** request);
  void *irecv, *iflush;
  Result (*test)(void* request, int* done, int* sizes);
  Result (*close_send)(void* connection);
  void *close_recv, *close_listen, *get_device_mr, *irecv_consumed, *make_v_device;
  Result (*finalize)(void* context);
  void* set_net_attr;
};

// The arguments of Net::init.
struct InitCall {
  void** context;
  std::uint64_t communicator;
  void *config, *logger, *profiler;

  Result on(const Net& net) const {
    return net.init(context, communicator, config, logger, profiler);
  }
};

}  // namespace ringfault::nccl
