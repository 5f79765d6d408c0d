#pragma once

#include <map>
#include <string>

// A host stand-in for the CUDA runtime, NVML and the GPU kernels, under the real libnccl. With it,
// NCCL's bootstrap, proxy threads, Socket transport and plug-in loader run on a machine without a
// GPU. It is preloaded into a process whose device is `cuda-emulated`.
namespace ringfault::stand_in {

// The kernels read NCCL's private structures, so only this version is known to work.
inline constexpr int kNcclVersion = 22809;

// Each thread of a process can have a GPU of its own, up to this many.
inline constexpr int kGpus = 4;

// The PCI address of a GPU, such as "0000:01:00.0".
std::string bus_id(int gpu);

// The stand-ins for the functions of the CUDA runtime and driver, by name.
const std::map<std::string, void*>& cuda_functions();

// Does the work of one of NCCL's kernels, given the kernel's arguments. It returns when the work is
// done or the communicator is aborted.
void run_kernel(const void* arguments);

}  // namespace ringfault::stand_in
