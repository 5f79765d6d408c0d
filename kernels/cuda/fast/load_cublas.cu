#include <cuda_runtime.h>
#include <library_types.h>

#include <string>

#include "ringfault/core/shared_library.hpp"
#include "ringfault/kernels/cuda/fast/cublas.hpp"

#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
namespace ringfault::cuda::cublas {
static_assert(kPlain == CUBLAS_OP_N && kTransposed == CUBLAS_OP_T && kFloat32 == CUDA_R_32F &&
              kBfloat16 == CUDA_R_16BF && kSumInFloat32 == CUBLAS_COMPUTE_32F &&
              kRoundToBfloat16 == CUBLAS_COMPUTE_32F_FAST_16BF &&
              kDefaultAlgorithm == CUBLAS_GEMM_DEFAULT &&
              kNoReducedPrecisionSums == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}
#endif

namespace ringfault::cuda::cublas {

const Library& library() {
  static const Library loaded = [] {
    const SharedLibrary file("libcublas.so." + std::to_string(CUDART_VERSION / 1000),
                             "cuBLAS, which model.math = \"fast\" needs");
    Library functions;
    file.bind(functions.status_text, "cublasGetStatusString");
    file.bind(functions.create, "cublasCreate_v2");
    file.bind(functions.destroy, "cublasDestroy_v2");
    file.bind(functions.set_stream, "cublasSetStream_v2");
    file.bind(functions.set_math_mode, "cublasSetMathMode");
    file.bind(functions.gemm, "cublasGemmStridedBatchedEx");
    Status (*property)(libraryPropertyType, int*) = nullptr;
    file.bind(property, "cublasGetProperty");
    for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
      int number = 0;
      property(part, &number);
      functions.version += (part == MAJOR_VERSION ? "" : ".") + std::to_string(number);
    }
    return functions;
  }();
  return loaded;
}

}  // namespace ringfault::cuda::cublas
