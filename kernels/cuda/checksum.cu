#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/warp.cuh"

namespace ringfault::cuda {
namespace {

template <class Stored>
__global__ void checksum_kernel(const Stored* matrix, float* out, std::int64_t count,
                                std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = grid_warp(); row < rows; row += grid_warps()) {
    const std::int64_t start = row * columns;
    double sum = 0, magnitude = 0;
#pragma unroll 8
    for (std::int64_t k = lane(); k < lesser(columns, count - start); k += kWarp) {
      const double element = widen(matrix[start + k]);
      sum += element;
      magnitude += fabs(element);
    }
    sum = warp_sum(sum);
    magnitude = warp_sum(magnitude);
    if (lane() < 2)
      out[lane() * rows + row] = canonical(static_cast<float>(lane() == 0 ? sum : magnitude));
  }
}

}  // namespace

void run(const op::Checksum& args, const Queue& queue) {
  with_type_of(args.matrix, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(checksum_kernel<Stored>, blocks_for_warps(args.rows), pointer<Stored>(args.matrix),
                 pointer<float>(args.out), args.matrix.count, args.rows, args.columns);
  });
}

}  // namespace ringfault::cuda
