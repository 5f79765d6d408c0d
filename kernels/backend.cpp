#include "ringfault/kernels/backend.hpp"

#include <dlfcn.h>

#include "ringfault/core/plugin.hpp"
#include "ringfault/kernels/cpu/cpu_device.hpp"

namespace ringfault {
namespace {

std::unique_ptr<Backend> load_backend(const char* plugin, Math math) {
  return std::unique_ptr<Backend>(
      plugin_function<Backend*(Math)>(plugin, "ringfault_make_backend")(math));
}

bool has_cuda_driver() {
  return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr;
}

}  // namespace

BackendKind read_backend_kind(const Table& cluster) {
  return static_cast<BackendKind>(
      cluster.choice("device", "auto", {"auto", "cpu", "cuda", "cuda-emulated", "any-cuda"}));
}

Math read_math(const Table& model, BackendKind kind) {
  const auto math = static_cast<Math>(model.choice("math", "exact", {"exact", "fast"}));
  if (math == Math::fast && kind == BackendKind::cpu) {
    model.fail("math", "\"fast\" needs a GPU, and cluster.device is \"cpu\"");
  }
  return math;
}

std::unique_ptr<Backend> open_backend(BackendKind kind, Math math,
                                      std::vector<std::string>* notes) {
  if (kind == BackendKind::any_cuda) {
    try {
      if (has_cuda_driver()) return load_backend("cuda", math);
    } catch (const RunError& error) {
      if (notes != nullptr) notes->push_back(std::string("emulating CUDA: ") + error.what());
    }
    kind = BackendKind::cuda_emulated;
  }
  if (kind == BackendKind::cuda) return load_backend("cuda", math);
  if (math == Math::fast && kind != BackendKind::cuda_emulated) {
    try {
      return load_backend("cuda", math);
    } catch (const RunError& error) {
      throw RunError(std::string("model.math = \"fast\" needs a GPU: ") + error.what());
    }
  }
  if (kind == BackendKind::cuda_emulated) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("fma")) throw RunError("cuda-emulated needs a processor with FMA");
#endif
    return load_backend("cuda_emulated", math);
  }
  if (kind == BackendKind::automatic && has_cuda_driver()) {
    try {
      return load_backend("cuda", math);
    } catch (const RunError& error) {
      // A driver is often installed where there is no GPU.
      if (notes != nullptr) notes->push_back(std::string("running on the CPU: ") + error.what());
      return cpu::make_backend();
    }
  }
  return cpu::make_backend();
}

}  // namespace ringfault
