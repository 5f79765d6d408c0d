#pragma once

#include <string>

// The part of cuBLAS's C interface that is in use. Linking the library would cost every start
// 100 ms and 200 MB, so it is loaded only for the fast path.
namespace ringfault::cuda::cublas {

using Status = int;
using Handle = void*;

inline constexpr int kPlain = 0, kTransposed = 1;
inline constexpr int kFloat32 = 0, kBfloat16 = 14;
inline constexpr int kSumInFloat32 = 68, kRoundToBfloat16 = 75;
inline constexpr int kDefaultAlgorithm = -1, kNoReducedPrecisionSums = 16;

// cublasGemmStridedBatchedEx, on column-major matrices.
using Gemm = Status(Handle, int op_a, int op_b, int m, int n, int k, const void* alpha,
                    const void* a, int a_type, int lda, long long a_stride, const void* b,
                    int b_type, int ldb, long long b_stride, const void* beta, void* c, int c_type,
                    int ldc, long long c_stride, int batch, int compute_type, int algorithm);

struct Library {
  const char* (*status_text)(Status) = nullptr;
  Status (*create)(Handle*) = nullptr;
  Status (*destroy)(Handle) = nullptr;
  Status (*set_stream)(Handle, void* stream) = nullptr;
  Status (*set_math_mode)(Handle, int mode) = nullptr;
  Gemm* gemm = nullptr;
  std::string version;
};

// The real one on a GPU, and a plain loop in the emulator. Throws RunError.
const Library& library();

}  // namespace ringfault::cuda::cublas
