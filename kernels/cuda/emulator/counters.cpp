#include "ringfault/kernels/cuda/emulator/counters.hpp"

#include "ringfault/core/plugin.hpp"

// Tests read the counter of the loaded plug-in through this entry point.
RINGFAULT_PLUGIN_ENTRY std::int64_t ringfault_aligned_cublas_calls() {
  return ringfault::emulator::aligned_cublas_calls;
}
