#include "ringfault/kernels/cuda/kernels.cuh"

namespace ringfault::cuda {
namespace {

// A thread per column, because its sum is one chain.
template <class Stored>
__global__ void column_sum_kernel(const Stored* input, float* out, std::int64_t rows,
                                  std::int64_t width) {
  for (std::int64_t column = grid_thread(); column < width; column += grid_threads()) {
    float sum = 0;
#pragma unroll 16
    for (std::int64_t row = 0; row < rows; ++row) sum += widen(input[row * width + column]);
    out[column] = canonical(sum);
  }
}

}  // namespace

void run(const op::ColumnSum& args, const Queue& queue) {
  with_type_of(args.input, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(column_sum_kernel<Stored>, blocks_for_threads(args.out.count),
                 pointer<Stored>(args.input), pointer<float>(args.out),
                 args.input.count / args.out.count, args.out.count);
  });
}

}  // namespace ringfault::cuda
