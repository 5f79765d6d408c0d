#include "ringfault/kernels/cuda/emulator/counters.hpp"

#include "ringfault/core/plugin.hpp"

// Tests read the counters of the loaded plug-in through these entry points.
RINGFAULT_PLUGIN_ENTRY std::int64_t ringfault_aligned_cublas_calls() {
  return ringfault::emulator::aligned_cublas_calls;
}

RINGFAULT_PLUGIN_ENTRY std::int64_t ringfault_launches() {
  return ringfault::emulator::launches;
}
