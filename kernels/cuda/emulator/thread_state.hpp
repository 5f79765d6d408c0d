#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

// The part of the emulated runtime that remembers earlier calls: the last error, the selected GPU
// and peer access.
// NOLINTBEGIN(readability-identifier-naming)
enum cudaError_t : std::uint8_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorNotReady,
  cudaErrorPeerAccessAlreadyEnabled,
  cudaErrorTooManyPeers
};

namespace ringfault::emulator {

// A call's name, its stream, and the stream that it waits for.
using StreamCall = std::tuple<std::string, const void*, const void*>;

struct ThreadState {
  cudaError_t last_error = cudaSuccess;
  int ordinal = 0;
  // The first GPU of each pair may reach the second GPU's memory.
  std::set<std::pair<int, int>> peer_access;
  // A test sets this to see the calls that order streams, which have no effect here.
  std::vector<StreamCall>* trace = nullptr;
};

inline thread_local ThreadState thread_state;

inline cudaError_t fail(cudaError_t error) {
  return thread_state.last_error = error;
}

inline void trace(const char* call, const void* stream, const void* awaited = nullptr) {
  if (thread_state.trace != nullptr) thread_state.trace->emplace_back(call, stream, awaited);
}

}  // namespace ringfault::emulator

inline const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "an error of the emulator";
}

inline cudaError_t cudaGetLastError() {
  return std::exchange(ringfault::emulator::thread_state.last_error, cudaSuccess);
}

inline cudaError_t cudaSetDevice(int ordinal) {
  ringfault::emulator::thread_state.ordinal = ordinal;
  return cudaSuccess;
}

inline cudaError_t cudaDeviceCanAccessPeer(int* possible, int ordinal, int peer) {
  *possible = ordinal == peer ? 0 : 1;
  return cudaSuccess;
}

inline cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  auto& state = ringfault::emulator::thread_state;
  if (state.peer_access.emplace(state.ordinal, peer).second) return cudaSuccess;
  return ringfault::emulator::fail(cudaErrorPeerAccessAlreadyEnabled);
}
// NOLINTEND(readability-identifier-naming)
