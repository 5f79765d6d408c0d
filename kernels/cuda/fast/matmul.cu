#include "ringfault/kernels/cuda/fast/kernels.cuh"
#include "ringfault/kernels/cuda/packs.cuh"

namespace ringfault::cuda::fast {
namespace {

// Fills each of `rows` rows with the same `width` values, in the type of `out`.
template <class Stored>
__global__ void repeat_row_kernel(const float* row, Stored* out, std::int64_t rows,
                                  std::int64_t width) {
  const std::int64_t packs = divide_up(width, kPack);
  for (std::int64_t pack = grid_thread(); pack < rows * packs; pack += grid_threads()) {
    const std::int64_t column = pack % packs * kPack;
    const Floats values = load_pack(row + column, width - column);
    store_pack(out + pack / packs * width + column, width - column,
               [&](int i) { return values.at[i]; });
  }
}

void repeat_row(Tensor row, Tensor out, const Queue& queue) {
  with_type_of(out, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(repeat_row_kernel<Stored>, blocks_for_packs(out.count), pointer<float>(row),
                 pointer<Stored>(out), out.count / row.count, row.count);
  });
}

}  // namespace

// Weights are rounded at each use, so that a fault in the stored ones shows at once.
void run(const op::MatMul& args, const Tools& tools) {
  invariant(args.checksums.a_sums.empty(), "cuBLAS is asked for no checksums");
  Tensor b = args.b;
  if (b.type != args.a.type) {
    b = tools.scratch.take(args.a.type, args.b.count);
    repeat_row(args.b, b, tools.queue);
  }
  if (!args.bias.empty()) repeat_row(args.bias, args.out, tools.queue);
  tools.blas.multiply({args.a, args.a_transposed ? args.rows : args.depth, 0, args.a_transposed},
                      {b, args.b_transposed ? args.depth : args.columns, 0, args.b_transposed},
                      {args.out, args.columns},
                      {args.rows, args.columns, args.depth, 1, !args.bias.empty()});
}

}  // namespace ringfault::cuda::fast
