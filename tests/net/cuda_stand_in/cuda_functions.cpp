// The CUDA calls that NCCL makes. Memory is the heap, and every call is synchronous. Streams and
// graphs are the emulator's own, since NCCL is handed the emulator's streams.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>

#include "ringfault/kernels/cuda/emulator/cuda_runtime.hpp"
#include "stand_in.hpp"

namespace ringfault::stand_in {
namespace {

// The emulator has one GPU, and NCCL refuses two ranks on one. So a thread that has not chosen a
// GPU holds the first that no other thread holds.
struct ThreadGpu {
  ~ThreadGpu() {
    if (held >= 0) taken[held] = false;
  }

  int get() {
    for (int gpu = 0; current < 0 && gpu < kGpus; ++gpu) {
      if (!taken[gpu].exchange(true)) current = held = gpu;
    }
    return std::max(current, 0);
  }

  static inline std::array<std::atomic<bool>, kGpus> taken{};
  int held = -1, current = -1;
};
thread_local ThreadGpu thread_gpu;

// An event carries a capture from the stream that records it to the streams that wait for it.
struct Event {
  cudaGraph_t capture = nullptr;
};

bool is_capturing(cudaStream_t stream) {
  return stream != nullptr && stream->capture != nullptr;
}

int succeed() {
  return 0;
}

int not_supported() {
  return 801;
}

template <class Value>
int give(Value* out, std::type_identity_t<Value> value) {
  if (out != nullptr) *out = value;
  return 0;
}

int allocate(void** memory, std::size_t bytes) {
  return posix_memalign(memory, 4096, bytes);
}

int release(void* memory) {
  std::free(memory);
  return 0;
}

int copy(void* target, const void* source, std::size_t bytes) {
  std::memmove(target, source, bytes);
  return 0;
}

int fill(void* target, int value, std::size_t bytes) {
  std::memset(target, value, bytes);
  return 0;
}

int attribute(int* value, int which) {
  constexpr int kMajor = 75, kSharedMemory = 97;
  return give(value, which == kMajor ? 8 : (which == kSharedMemory ? 160 << 10 : 0));
}

int capture_info(cudaStream_t stream, int* status, std::uintptr_t* id, cudaGraph_t* graph,
                 void** /*nodes*/, void** /*edges*/, std::size_t* count) {
  give(status, is_capturing(stream) ? 1 : 0);
  give(graph, is_capturing(stream) ? stream->capture : nullptr);
  give(id, is_capturing(stream) ? reinterpret_cast<std::uintptr_t>(stream->capture) : 0);
  return give(count, 0);
}

int launch_host_function(cudaStream_t stream, void (*function)(void*), void* argument) {
  if (!is_capturing(stream)) function(argument);
  return 0;
}

// For the test that selftest notices such a GPU.
bool kernels_do_nothing() {
  return std::getenv("STAND_IN_IDLE_KERNELS") != nullptr;
}

struct LaunchConfig {
  std::array<unsigned, 7> sizes;
  cudaStream_t stream;
};

int launch_kernel(const LaunchConfig* config, void* /*kernel*/, void** /*list*/, void** extra) {
  if (!is_capturing(config->stream) && !kernels_do_nothing()) run_kernel(extra[1]);
  return 0;
}

// NCCL launches only one kernel through the runtime: the average of a communicator of one rank.
int launch_scaled_copy(void* /*kernel*/, std::array<unsigned, 3> /*grid*/,
                       std::array<unsigned, 3> /*block*/, void** arguments) {
  if (kernels_do_nothing()) return 0;
  const float* source = *static_cast<float**>(arguments[1]);
  std::transform(source, source + *static_cast<std::size_t*>(arguments[2]),
                 *static_cast<float**>(arguments[0]),
                 [&](float value) { return value * *static_cast<float*>(arguments[3]); });
  return 0;
}

int entry_point(const char* name, void** function, unsigned /*version*/, std::uint64_t /*flags*/,
                int* status) {
  const auto found = cuda_functions().find(name);
  *function =
      found == cuda_functions().end() ? reinterpret_cast<void*>(not_supported) : found->second;
  return give(status, 0);
}

// These have nothing to do on the host.
constexpr std::initializer_list<const char*> kIdleFunctions{"cudaDeviceSetLimit",
                                                            "cudaEventQuery",
                                                            "cudaEventSynchronize",
                                                            "cudaFuncGetAttributes",
                                                            "cudaFuncSetAttribute",
                                                            "cudaGetDeviceProperties",
                                                            "cudaGetFuncBySymbol",
                                                            "cudaGetLastError",
                                                            "cudaGraphAddDependencies",
                                                            "cudaGraphAddEventRecordNode",
                                                            "cudaHostRegister",
                                                            "cudaHostUnregister",
                                                            "cudaMemPoolCreate",
                                                            "cudaMemPoolDestroy",
                                                            "cudaMemPoolSetAttribute",
                                                            "cudaPointerGetAttributes",
                                                            "cudaStreamSynchronize",
                                                            "cudaStreamUpdateCaptureDependencies",
                                                            "cudaThreadExchangeStreamCaptureMode",
                                                            "cuGetErrorName",
                                                            "cuGetErrorString"};

// A function may leave out the last parameters of CUDA's, which the calling convention allows.
std::map<std::string, void*> make_functions() {
  std::map<std::string, void*> functions;
  const auto add = [&](std::initializer_list<const char*> names, auto function) {
    for (const char* name : names) functions[name] = reinterpret_cast<void*>(+function);
  };
  add(kIdleFunctions, succeed);
  add({"cudaDriverGetVersion"}, [](int* version) { return give(version, 13000); });
  add({"cudaGetDriverEntryPointByVersion"}, entry_point);

  add({"cudaGetDeviceCount"}, [](int* count) { return give(count, kGpus); });
  add({"cudaGetDevice"}, [](int* gpu) { return give(gpu, thread_gpu.get()); });
  add({"cudaSetDevice"}, [](int gpu) { return give(&thread_gpu.current, gpu); });
  add({"cuDeviceGet"}, [](int* handle, int gpu) { return give(handle, gpu); });
  add({"cuDeviceGetUuid"}, [](void* uuid, int gpu) { return fill(uuid, gpu + 1, 16); });
  add({"cuCtxGetCurrent"}, [](std::intptr_t* id) { return give(id, thread_gpu.get() + 1); });
  add({"cudaDeviceGetAttribute", "cuDeviceGetAttribute"}, attribute);
  add({"cudaDeviceGetPCIBusId"}, [](char* text, int size, int gpu) {
    return std::snprintf(text, size, "%s", bus_id(gpu).c_str()) < size ? 0 : 1;
  });

  add({"cudaMalloc", "cudaMallocAsync", "cudaMallocFromPoolAsync", "cudaHostAlloc"}, allocate);
  add({"cudaFree", "cudaFreeAsync", "cudaFreeHost"}, release);
  add({"cudaMemcpy", "cudaMemcpyAsync"}, copy);
  add({"cudaMemset", "cudaMemsetAsync"}, fill);
  add({"cudaHostGetDevicePointer"}, [](void** device, void* host) { return give(device, host); });

  add({"cudaStreamCreateWithFlags"},
      [](cudaStream_t* out) { return give(out, new CUstream_st{}); });
  add({"cudaStreamDestroy"}, [](cudaStream_t stream) { return int{cudaStreamDestroy(stream)}; });
  add({"cudaEventCreate", "cudaEventCreateWithFlags"},
      [](Event** event) { return give(event, new (std::malloc(sizeof(Event))) Event); });
  add({"cudaEventDestroy"}, release);
  add({"cudaEventRecord"}, [](Event* event, cudaStream_t stream) {
    return give(&event->capture, is_capturing(stream) ? stream->capture : nullptr);
  });
  add({"cudaStreamWaitEvent"}, [](cudaStream_t stream, Event* event) {
    return event->capture != nullptr ? give(&stream->capture, event->capture) : 0;
  });

  add({"cudaStreamGetCaptureInfo"}, capture_info);
  add({"cudaStreamIsCapturing"},
      [](cudaStream_t stream, int* status) { return give(status, is_capturing(stream) ? 1 : 0); });
  add({"cudaUserObjectCreate"}, [](cudaUserObject_t* object, void* data, void (*destroy)(void*)) {
    return int{cudaUserObjectCreate(object, data, destroy, 1, 0)};
  });
  add({"cudaGraphRetainUserObject"}, [](cudaGraph_t graph, cudaUserObject_t object) {
    return int{cudaGraphRetainUserObject(graph, object, 1, 0)};
  });
  add({"cudaLaunchHostFunc"}, launch_host_function);
  add({"cuLaunchKernelEx"}, launch_kernel);
  add({"cudaLaunchKernel"}, launch_scaled_copy);
  return functions;
}

}  // namespace

const std::map<std::string, void*>& cuda_functions() {
  static const auto* functions = new std::map(make_functions());
  return *functions;
}

}  // namespace ringfault::stand_in
