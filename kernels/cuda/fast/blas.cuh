#pragma once

#include <string>

#include "ringfault/kernels/cuda/fast/cublas.hpp"
#include "ringfault/kernels/cuda/launch.cuh"

namespace ringfault::cuda::fast {

// Row-major matrices, `batch_step` elements apart.
struct Operand {
  Tensor tensor;
  std::int64_t row_step = 0;
  std::int64_t batch_step = 0;
  bool is_transposed = false;

  // From this row on, as stored.
  Operand from_row(std::int64_t row) const {
    const std::int64_t first = row * row_step;
    return {tensor.slice(first, tensor.count - first), row_step, batch_step, is_transposed};
  }
  Operand transposed() const { return {tensor, row_step, batch_step, !is_transposed}; }
};

struct GemmShape {
  std::int64_t rows, columns, depth;
  std::int64_t batch = 1;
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
                         &alpha, pointer<void>(b.tensor), type_of(b), b.row_step, b.batch_step,
                         pointer<void>(a.tensor), type_of(a), a.row_step, a.batch_step, &beta,
                         pointer<void>(out.tensor), type_of(out), out.row_step, out.batch_step,
                         shape.batch, bf16 ? cublas::kSumInFloat32 : cublas::kRoundToBfloat16,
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
