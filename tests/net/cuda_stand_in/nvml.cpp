// The stand-in has NVML's soname, so NCCL's dlopen of NVML finds these functions. A GPU's handle is
// its number plus one. NCCL does without the functions that are missing here.
#include <cstdint>
#include <cstdlib>

#include "stand_in.hpp"

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int nvmlInit() {
  return 0;
}

const char* nvmlErrorString(int /*status*/) {
  return "an error in the stand-in for NVML";
}

int nvmlDeviceGetCount(unsigned* count) {
  *count = ringfault::stand_in::kGpus;
  return 0;
}

int nvmlDeviceGetHandleByIndex(unsigned index, std::uintptr_t* handle) {
  *handle = index + 1;
  return 0;
}

int nvmlDeviceGetHandleByPciBusId(const char* bus_id, std::uintptr_t* handle) {
  *handle = std::strtoul(bus_id + sizeof "0000", nullptr, 16);
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(std::uintptr_t /*handle*/, int* major, int* minor) {
  *major = 8;
  *minor = 0;
  return 0;
}

int nvmlDeviceGetP2PStatus(std::uintptr_t /*from*/, std::uintptr_t /*to*/, int /*capability*/,
                           int* status) {
  constexpr int kNotSupported = 5;
  *status = kNotSupported;
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
