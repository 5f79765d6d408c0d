#include "ringfault/kernels/backend.hpp"

#include "ringfault/kernels/cpu/cpu_device.hpp"

namespace ringfault {

BackendKind read_backend_kind(const Table& cluster) {
  return static_cast<BackendKind>(
      cluster.choice("device", "auto", {"auto", "cpu", "cuda", "cuda-emulated"}));
}

std::unique_ptr<Backend> open_backend(BackendKind kind) {
  if (kind == BackendKind::cuda || kind == BackendKind::cuda_emulated) {
    throw RunError("cluster.device: this build has no CUDA back end; use \"cpu\"");
  }
  return cpu::make_backend();
}

}  // namespace ringfault
