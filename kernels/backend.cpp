#include "ringfault/kernels/backend.hpp"

#include <dlfcn.h>

#include "ringfault/core/plugin.hpp"
#include "ringfault/kernels/cpu/cpu_device.hpp"

namespace ringfault {
namespace {

std::unique_ptr<Backend> load_backend(const char* plugin) {
  return std::unique_ptr<Backend>(plugin_function<Backend*()>(plugin, "ringfault_make_backend")());
}

bool has_cuda_driver() {
  return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr;
}

}  // namespace

BackendKind read_backend_kind(const Table& cluster) {
  return static_cast<BackendKind>(
      cluster.choice("device", "auto", {"auto", "cpu", "cuda", "cuda-emulated"}));
}

std::unique_ptr<Backend> open_backend(BackendKind kind) {
  if (kind == BackendKind::cuda) return load_backend("cuda");
  if (kind == BackendKind::cuda_emulated) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("fma")) throw RunError("cuda-emulated needs a processor with FMA");
#endif
    return load_backend("cuda_emulated");
  }
  if (kind == BackendKind::automatic && has_cuda_driver()) {
    try {
      return load_backend("cuda");
    } catch (const RunError&) {
      // A driver is often installed where there is no GPU. Output names the device either way.
      return cpu::make_backend();
    }
  }
  return cpu::make_backend();
}

}  // namespace ringfault
