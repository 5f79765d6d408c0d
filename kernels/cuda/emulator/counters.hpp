#pragma once

#include <atomic>
#include <cstdint>

namespace ringfault::emulator {

// The products for which the real cuBLAS could have used its fastest kernels.
inline std::atomic<std::int64_t> aligned_cublas_calls = 0;
// The kernels that have been launched.
inline std::atomic<std::int64_t> launches = 0;

}  // namespace ringfault::emulator
