#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/segment_sums.cuh"

namespace ringfault::cuda {
namespace {

// A thread for each sum, so that neighbouring threads read neighbouring addresses.
template <class Stored>
__global__ void sum_segments_kernel(const Stored* matrix, float* sums, float* squares,
                                    std::int64_t rows, std::int64_t columns) {
  for (std::int64_t place = grid_thread(); place < op::segments_in(rows) * columns;
       place += grid_threads()) {
    const std::int64_t first = place / columns * op::kSegmentRows;
    SegmentColumn total;
#pragma unroll 16
    for (std::int64_t row = first; row < lesser(first + op::kSegmentRows, rows); ++row)
      total.add(row, widen(matrix[row * columns + place % columns]));
    sums[place] = canonical(total.sum);
    if (squares != nullptr) squares[place] = canonical(total.squares);
  }
}

template <class Stored>
__global__ void sum_transposed_segments_kernel(const Stored* matrix, float* sums, std::int64_t rows,
                                               std::int64_t columns) {
  for (std::int64_t place = grid_warp(); place < op::segments_in(rows) * columns;
       place += grid_warps()) {
    const std::int64_t first = place / columns * op::kSegmentRows;
    const Stored* segment = matrix + place % columns * rows + first;
    const float sum = row_sum(lesser(op::kSegmentRows, rows - first), [&](std::int64_t row) {
      return widen(segment[row]) * segment_weight(row);
    });
    if (lane() == 0) sums[place] = canonical(sum);
  }
}

}  // namespace

void run(const op::SegmentSums& args, const Queue& queue) {
  with_type_of(args.matrix, [&](auto stored) {
    using Stored = decltype(stored);
    if (args.transposed) {
      return queue.launch(sum_transposed_segments_kernel<Stored>, blocks_for_warps(args.sums.count),
                          pointer<Stored>(args.matrix), pointer<float>(args.sums), args.rows,
                          args.columns);
    }
    queue.launch(sum_segments_kernel<Stored>, blocks_for_threads(args.sums.count),
                 pointer<Stored>(args.matrix), pointer<float>(args.sums),
                 args.squares.empty() ? nullptr : pointer<float>(args.squares), args.rows,
                 args.columns);
  });
}

}  // namespace ringfault::cuda
