#include "ringfault/kernels/checksum_rule.hpp"
#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/warp.cuh"

namespace ringfault::cuda {
namespace {

template <class Stored>
struct ChecksumOperands {
  const Stored* matrix;
  const float *weights, *addend;
  float* out;
  std::int64_t count, rows, columns;

  __device__ void add(ChecksumPair& pair, std::int64_t index, std::int64_t k) const {
    const bool ones = weights == nullptr;
    pair.add(widen(matrix[index]), ones ? 1.0F : weights[k], ones ? 1.0F : weights[columns + k]);
  }
};

template <class Stored>
__global__ void checksum_rows_kernel(ChecksumOperands<Stored> all) {
  for (std::int64_t row = grid_warp(); row < all.rows; row += grid_warps()) {
    const std::int64_t start = row * all.columns;
    ChecksumPair own;
#pragma unroll 8
    for (std::int64_t k = lane(); k < lesser(all.columns, all.count - start); k += kWarp)
      all.add(own, start + k, k);
    const ChecksumPair total{warp_sum(own.value), warp_sum(own.magnitude)};
    if (lane() == 0) total.store(all.out + row, all.rows, all.addend);
  }
}

// A thread per sum, so that neighbouring threads read neighbouring addresses.
template <class Stored>
__global__ void checksum_columns_kernel(ChecksumOperands<Stored> all) {
  for (std::int64_t row = grid_thread(); row < all.rows; row += grid_threads()) {
    ChecksumPair total;
#pragma unroll 16
    for (std::int64_t k = 0; k < all.columns; ++k) all.add(total, k * all.rows + row, k);
    total.store(all.out + row, all.rows, all.addend);
  }
}

__global__ void residual_kernel(const float* measured, const float* expected, std::int64_t rows,
                                float by_measured, float by_expected, float* out) {
  if (grid_warp() != 0) return;
  const float largest = row_largest(rows, [&](std::int64_t row) {
    return residual_of(measured + row, expected + row, rows, by_measured, by_expected);
  });
  if (lane() == 0) *out = largest;
}

}  // namespace

void run(const op::Checksum& args, const Queue& queue) {
  with_type_of(args.matrix, [&](auto stored) {
    using Stored = decltype(stored);
    const ChecksumOperands<Stored> all{pointer<Stored>(args.matrix),
                                       pointer<float>(args.weights),
                                       pointer<float>(args.addend),
                                       pointer<float>(args.out),
                                       args.matrix.count,
                                       args.rows,
                                       args.columns};
    if (args.transposed)
      return queue.launch(checksum_columns_kernel<Stored>, blocks_for_threads(args.rows), all);
    queue.launch(checksum_rows_kernel<Stored>, blocks_for_warps(args.rows), all);
  });
}

void run(const op::Residual& args, const Queue& queue) {
  queue.launch(residual_kernel, 1, pointer<float>(args.measured), pointer<float>(args.expected),
               args.measured.count / 2, args.by_measured, args.by_expected,
               pointer<float>(args.out));
}

}  // namespace ringfault::cuda
