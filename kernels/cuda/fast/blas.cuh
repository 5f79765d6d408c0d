#pragma once

#include <string>

#include "ringfault/kernels/cuda/fast/cublas.hpp"
#include "ringfault/kernels/cuda/launch.cuh"

namespace ringfault::cuda::fast {

// A row-major matrix.
struct Operand {
  Tensor tensor;
  std::int64_t row_step = 0;
  bool is_transposed = false;
};

struct GemmShape {
  std::int64_t rows, columns, depth;
  bool add_to_out = false;
};

// cuBLAS repeats its bits only with a handle for each stream.
class Blas {
 public:
  explicit Blas(cudaStream_t stream) {
    verify(library_.create(&handle_), "start");
    verify(library_.set_stream(handle_, stream), "take a stream");
    verify(library_.set_math_mode(handle_, cublas::kNoReducedPrecisionSums), "set its mode");
  }
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas() { library_.destroy(handle_); }

  // Read by columns, a row-major matrix is its transpose. So out = a b is out' = b' a'.
  void multiply(Operand a, Operand b, Operand out, GemmShape shape) const {
    const float alpha = 1;
    const float beta = shape.add_to_out ? 1 : 0;
    const bool bf16 = a.tensor.type == DType::bf16;
    verify(library_.gemm(handle_, op_of(b), op_of(a), shape.columns, shape.rows, shape.depth,
                         &alpha, pointer<void>(b.tensor), type_of(b), b.row_step, 0,
                         pointer<void>(a.tensor), type_of(a), a.row_step, 0, &beta,
                         pointer<void>(out.tensor), type_of(out), out.row_step, 0,
                         /*batch=*/1, bf16 ? cublas::kSumInFloat32 : cublas::kRoundToBfloat16,
                         cublas::kDefaultAlgorithm),
           "multiply");
  }

 private:
  static int op_of(Operand operand) {
    return operand.is_transposed ? cublas::kTransposed : cublas::kPlain;
  }
  static int type_of(Operand operand) {
    return operand.tensor.type == DType::bf16 ? cublas::kBfloat16 : cublas::kFloat32;
  }
  void verify(cublas::Status status, const std::string& action) const {
    if (status == 0) return;
    throw RunError("cuBLAS failed to " + action + ": " + library_.status_text(status));
  }

  const cublas::Library& library_ = cublas::library();
  cublas::Handle handle_ = nullptr;
};

}  // namespace ringfault::cuda::fast
