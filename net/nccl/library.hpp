#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "ringfault/net/nccl/log.hpp"

// The part of NCCL's C interface that is in use, as it has stood since 2.14. Declaring it here lets
// one build run on whichever NCCL a site has. A test holds it against nccl.h.
namespace ringfault::nccl {

using Result = int;
using Handle = void*;

inline constexpr int kOldestVersion = 21400;
inline constexpr Result kSuccess = 0, kInProgress = 7;
inline constexpr int kBytes = 0, kFloat32 = 7, kAverage = 4;

struct UniqueId {
  std::array<char, 128> bytes{};
};

// NCCL reads `size` bytes, and takes its defaults for all that is newer than `version`.
struct Config {
  std::size_t size = offsetof(Config, blocking) + sizeof(int);
  unsigned magic = 0xCAFEBEEF;
  unsigned version = kOldestVersion;
  int blocking = 1;
};

struct Library {
  // Loads $RINGFAULT_NCCL, or else libnccl.so.2 wherever the loader finds it. Throws RunError.
  static const Library& get();

  // What a failed call says, with NCCL's last warning.
  std::string explain(Result result) const;

  Log log;
  // As in "2.28.9".
  std::string version;
  std::string path;

  const char* (*get_error_string)(Result) = nullptr;
  Result (*get_unique_id)(UniqueId*) = nullptr;
  Result (*comm_init_rank_config)(Handle*, int size, UniqueId, int rank, Config*) = nullptr;
  Result (*comm_get_async_error)(Handle, Result*) = nullptr;
  Result (*comm_finalize)(Handle) = nullptr;
  Result (*comm_destroy)(Handle) = nullptr;
  Result (*comm_abort)(Handle) = nullptr;
  Result (*group_start)() = nullptr;
  Result (*group_end)() = nullptr;
  Result (*send)(const void*, std::size_t, int type, int peer, Handle, void* stream) = nullptr;
  Result (*recv)(void*, std::size_t, int type, int peer, Handle, void* stream) = nullptr;
  Result (*all_reduce)(const void*, void*, std::size_t, int type, int reduction, Handle,
                       void* stream) = nullptr;

 private:
  Library();
};

}  // namespace ringfault::nccl
