#include "ringfault/kernels/checksum_terms.hpp"
#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/warp.cuh"

namespace ringfault::cuda {
namespace {

template <class Stored, class Terms>
__global__ void checksum_kernel(const Stored* matrix, float* out, std::int64_t count,
                                std::int64_t rows, std::int64_t columns, std::int64_t first) {
  for (std::int64_t row = grid_warp(); row < rows; row += grid_warps()) {
    const std::int64_t start = row * columns;
    double sum = 0, size = 0;
#pragma unroll 8
    for (std::int64_t k = lane(); k < lesser(columns, count - start); k += kWarp) {
      const std::uint32_t signs = signs_from(first + start + k - lane());
      Terms::add(widen(matrix[start + k]), signs << static_cast<unsigned>(lane()), sum, size);
    }
    sum = warp_sum(sum);
    const double norm = Terms::norm_of(warp_sum(size));
    if (lane() < 2)
      out[lane() * rows + row] = canonical(static_cast<float>(lane() == 0 ? sum : norm));
  }
}

}  // namespace

void run(const op::Checksum& args, const Queue& queue) {
  with_type_of(args.matrix, [&](auto stored) {
    using Stored = decltype(stored);
    const auto kernel = args.random_signs ? checksum_kernel<Stored, ChecksumTerms<true>>
                                          : checksum_kernel<Stored, ChecksumTerms<false>>;
    queue.launch(kernel, blocks_for_warps(args.rows), pointer<Stored>(args.matrix),
                 pointer<float>(args.out), args.matrix.count, args.rows, args.columns, args.first);
  });
}

}  // namespace ringfault::cuda
