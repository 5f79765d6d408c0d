#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "ringfault/core/host.hpp"
#include "ringfault/kernels/cuda/emulator/executor.hpp"
#include "ringfault/kernels/cuda/emulator/thread_state.hpp"

// The part of CUDA's language and runtime that the back end uses, under CUDA's own names. Memory is
// the heap, so AddressSanitizer sees overruns. Every call is synchronous.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static thread_local
#define threadIdx (::ringfault::emulator::position.thread)
#define blockIdx (::ringfault::emulator::position.block)
#define blockDim (::ringfault::emulator::position.threads)
#define gridDim (::ringfault::emulator::position.blocks)

inline void __syncthreads() {
  ringfault::emulator::wait_for_block();
}

template <class Value>
Value __shfl_xor_sync(unsigned /*all_lanes*/, Value value, int lane_mask) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = ringfault::emulator::exchange_in_warp(bits, lane_mask);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

// There is none for floats, whose sum would depend on the order.
inline unsigned long long atomicAdd(unsigned long long* total, unsigned long long addend) {
  return std::exchange(*total, *total + addend);
}

inline void atomicOr(unsigned long long* mask, unsigned long long bits) {
  *mask |= bits;
}

inline void atomicMax(unsigned long long* largest, unsigned long long value) {
  if (value > *largest) *largest = value;
}

struct alignas(8) float2 {
  float x, y;
};

enum cudaMemcpyKind : std::uint8_t { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
inline constexpr unsigned cudaStreamNonBlocking = 1;

// A graph records no work here. It only holds its user objects.
using cudaUserObject_t = std::shared_ptr<void>*;
using cudaGraph_t = std::vector<std::shared_ptr<void>>*;
enum cudaStreamCaptureStatus : std::uint8_t {
  cudaStreamCaptureStatusNone,
  cudaStreamCaptureStatusActive
};
inline constexpr unsigned cudaStreamCaptureModeRelaxed = 2, cudaUserObjectNoDestructorSync = 1,
                          cudaGraphUserObjectMove = 1;

struct CUstream_st {
  std::uint64_t next_schedule;
  cudaGraph_t capture = nullptr;
};
using cudaStream_t = CUstream_st*;

// Null is the default stream.
inline std::uint64_t next_schedule(cudaStream_t stream) {
  static thread_local CUstream_st usual{};
  return (stream != nullptr ? stream : &usual)->next_schedule++;
}

struct cudaDeviceProp {
  char name[64] = "CUDA kernels emulated on the CPU, not a GPU";
  struct {
    char bytes[16] = {};
  } uuid;
  int major = 8, minor = 0, multiProcessorCount = 1;
};

inline cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*ordinal*/) {
  *properties = {};
  return cudaSuccess;
}

inline cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = *total = ringfault::usable_memory();
  return cudaSuccess;
}

// Each launch has a schedule of its own, counted up from this seed.
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const char* seed = std::getenv("RINGFAULT_SCHEDULE_SEED");
  *stream = new CUstream_st{(seed != nullptr ? std::strtoull(seed, nullptr, 10) : 1) << 32U};
  return cudaSuccess;
}

inline cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

inline cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  ringfault::emulator::trace("synchronize", stream);
  return cudaSuccess;
}

inline cudaError_t cudaStreamQuery(cudaStream_t /*stream*/) {
  return cudaSuccess;
}

inline cudaError_t cudaStreamBeginCapture(cudaStream_t stream, unsigned /*mode*/) {
  stream->capture = new std::vector<std::shared_ptr<void>>();
  return cudaSuccess;
}

inline cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                            unsigned long long* /*id*/, cudaGraph_t* graph) {
  *graph = stream->capture;
  *status = *graph == nullptr ? cudaStreamCaptureStatusNone : cudaStreamCaptureStatusActive;
  return cudaSuccess;
}

inline cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = std::exchange(stream->capture, nullptr);
  return cudaSuccess;
}

inline cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* data,
                                        void (*destroy)(void*), unsigned /*references*/,
                                        unsigned /*flags*/) {
  *object = new std::shared_ptr<void>(data, destroy);
  return cudaSuccess;
}

inline cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object,
                                             unsigned /*references*/, unsigned /*flags*/) {
  graph->push_back(*std::unique_ptr<std::shared_ptr<void>>(object));
  return cudaSuccess;
}

inline cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

inline cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  if (posix_memalign(memory, 256, bytes) == 0) return cudaSuccess;
  return ringfault::emulator::fail(cudaErrorMemoryAllocation);
}

inline cudaError_t cudaFree(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* target, int value, std::size_t bytes,
                                   cudaStream_t /*stream*/) {
  std::memset(target, value, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes,
                                   cudaMemcpyKind /*kind*/, cudaStream_t /*stream*/) {
  std::memcpy(target, source, bytes);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyPeerAsync(void* target, int /*target_ordinal*/, const void* source,
                                       int /*source_ordinal*/, std::size_t bytes,
                                       cudaStream_t stream) {
  ringfault::emulator::trace("copy", stream);
  return cudaMemcpyAsync(target, source, bytes, cudaMemcpyHostToDevice, stream);
}

// Work is done at once, so an event only has to remember its stream for the trace.
struct CUevent_st {
  cudaStream_t stream = nullptr;
};
using cudaEvent_t = CUevent_st*;
inline constexpr unsigned cudaEventDisableTiming = 2;

inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->stream = stream;
  return cudaSuccess;
}

inline cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  ringfault::emulator::trace("wait", stream, event->stream);
  return cudaSuccess;
}

inline cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  ringfault::emulator::trace("synchronize", nullptr, event->stream);
  return cudaSuccess;
}

inline cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
