#pragma once

#include "ringfault/kernels/cuda/launch.cuh"

namespace ringfault::cuda {

// Lets one GPU reach another GPU's memory, so that a copy between them goes over NVLink or PCIe.
// Where the hardware does not allow that, CUDA stages the copy in host memory. It leaves `ordinal`
// selected.
inline void enable_peer_access(int ordinal, int peer) {
  int possible = 0;
  check(cudaSetDevice(ordinal), "select the GPU");
  check(cudaDeviceCanAccessPeer(&possible, ordinal, peer), "ask about peer access");
  if (possible == 0) return;
  const cudaError_t status = cudaDeviceEnablePeerAccess(peer, 0);
  if (status == cudaErrorPeerAccessAlreadyEnabled || status == cudaErrorTooManyPeers) {
    cudaGetLastError();
  } else {
    check(status, "enable peer access");
  }
}

}  // namespace ringfault::cuda
