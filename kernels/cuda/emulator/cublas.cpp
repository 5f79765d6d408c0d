#include "ringfault/kernels/cuda/fast/cublas.hpp"

#include <algorithm>
#include <cstdint>

#include "ringfault/core/number_formats.hpp"
#include "ringfault/kernels/cuda/emulator/counters.hpp"

// What cuBLAS's manual says of the one product that the fast path calls, with its rules for the
// arguments.
namespace ringfault::cuda::cublas {
namespace {

constexpr Status kInvalidValue = 7;

// cuBLAS has its fastest kernels only for matrices whose columns all start on 16 bytes.
bool is_aligned(const void* data, int type, int leading_dimension) {
  const int column_bytes = leading_dimension * (type == kBfloat16 ? 2 : 4);
  return reinterpret_cast<std::uintptr_t>(data) % 16 == 0 && column_bytes % 16 == 0;
}

float element(const void* data, int type, std::int64_t index) {
  if (type == kBfloat16) return widen(static_cast<const Bf16*>(data)[index]);
  return static_cast<const float*>(data)[index];
}

Status gemm(Handle /*handle*/, int op_a, int op_b, int m, int n, int k, const void* alpha,
            const void* a, int a_type, int lda, long long a_stride, const void* b, int b_type,
            int ldb, long long b_stride, const void* beta, void* c, int c_type, int ldc,
            long long c_stride, int batch, int compute_type, int /*algorithm*/) {
  const bool types_fit = a_type == b_type &&
                         (a_type == kBfloat16 ? compute_type == kSumInFloat32 : c_type == kFloat32);
  if (!types_fit || std::min({m, n, k, batch}) < 0 || lda < std::max(1, op_a == kPlain ? m : k) ||
      ldb < std::max(1, op_b == kPlain ? k : n) || ldc < std::max(1, m)) {
    return kInvalidValue;
  }
  if (is_aligned(a, a_type, lda) && is_aligned(b, b_type, ldb) && is_aligned(c, c_type, ldc)) {
    ++emulator::aligned_cublas_calls;
  }
  const auto factor = [&](const void* data, std::int64_t index) {
    const float value = element(data, a_type, index);
    return compute_type == kRoundToBfloat16 ? widen(narrow<Bf16>(value)) : value;
  };
  const float keep = *static_cast<const float*>(beta);
  for (std::int64_t output = 0; output < std::int64_t{batch} * m * n; ++output) {
    const std::int64_t i = output % m;
    const std::int64_t j = output / m % n;
    const std::int64_t which = output / m / n;
    float sum = 0;
    for (std::int64_t l = 0; l < k; ++l) {
      sum += factor(a, which * a_stride + (op_a == kPlain ? i + l * lda : l + i * lda)) *
             factor(b, which * b_stride + (op_b == kPlain ? l + j * ldb : j + l * ldb));
    }
    const std::int64_t index = which * c_stride + i + j * ldc;
    sum *= *static_cast<const float*>(alpha);
    if (keep != 0) sum += keep * element(c, c_type, index);
    if (c_type == kBfloat16) {
      static_cast<Bf16*>(c)[index] = narrow<Bf16>(sum);
    } else {
      static_cast<float*>(c)[index] = sum;
    }
  }
  return 0;
}

}  // namespace

const Library& library() {
  static const Library emulated{[](Status) { return "an argument is not valid"; },
                                [](Handle*) { return 0; },
                                [](Handle) { return 0; },
                                [](Handle, void*) { return 0; },
                                [](Handle, int) { return 0; },
                                gemm};
  return emulated;
}

}  // namespace ringfault::cuda::cublas
