#pragma once

#include <string>

#include "ringfault/kernels/selftest/gpu_signs.hpp"

namespace ringfault::selftest {

struct ExpectedGpus {
  int count = 0;
  // A clause, such as "this machine has 8 GPUs".
  std::string reason;
};

// The GPUs that this process must be able to test: all of the machine's GPUs, unless
// CUDA_VISIBLE_DEVICES, a control group or a container chose some.
ExpectedGpus expected_gpus(const GpuSigns& signs);

}  // namespace ringfault::selftest
