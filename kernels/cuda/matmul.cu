#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/product.cuh"
#include "ringfault/kernels/cuda/segment_sums.cuh"

namespace ringfault::cuda {
namespace {

template <class Element>
Matrices<Element> matrix(Tensor tensor, std::int64_t rows, std::int64_t columns, bool transposed) {
  return {pointer<Element>(tensor), transposed ? 1 : columns, transposed ? rows : 1};
}

// A block makes the tiles of one segment, and then one thread adds up each of their columns.
template <class A, class B, class Out>
__global__ void __launch_bounds__(kThreads)
    summed_product_kernel(Matrices<A> a, Matrices<B> b, const float* bias, Matrices<Out> out,
                          ProductShape shape, float* sums, float* squares) {
  static_assert(op::kSegmentRows % kTile == 0);
  __shared__ float accumulators[kTile][kTile + 1];
  const std::int64_t across = divide_up(shape.columns, kTile);
  for (std::int64_t task = blockIdx.x; task < op::segments_in(shape.rows) * across;
       task += gridDim.x) {
    const std::int64_t first = task / across * op::kSegmentRows, left = task % across * kTile;
    const bool adds = threadIdx.x < kTile && left + threadIdx.x < shape.columns;
    SegmentColumn total;
    for (std::int64_t top = first; top < lesser(first + op::kSegmentRows, shape.rows);
         top += kTile) {
      multiply_tile(a, b, bias, out, shape, top, left,
                    [&](std::int64_t r, std::int64_t c, float sum) { accumulators[r][c] = sum; });
      __syncthreads();
      for (std::int64_t r = 0; adds && r < lesser(kTile, shape.rows - top); ++r)
        total.add(top + r, accumulators[r][threadIdx.x]);
      __syncthreads();
    }
    if (!adds) continue;
    sums[task / across * shape.columns + left + threadIdx.x] = canonical(total.sum);
    squares[task / across * shape.columns + left + threadIdx.x] = canonical(total.squares);
  }
}

template <class A, class B, class Out>
void matmul_as(const op::MatMul& args, const Queue& queue) {
  const Matrices<A> a = matrix<A>(args.a, args.rows, args.depth, args.a_transposed);
  const Matrices<B> b = matrix<B>(args.b, args.depth, args.columns, args.b_transposed);
  const Matrices<Out> out = matrix<Out>(args.out, args.rows, args.columns, false);
  const ProductShape shape{.rows = args.rows,
                           .columns = args.columns,
                           .depth = args.depth,
                           .round_b = sizeof(A) < sizeof(B)};
  const float* bias = args.bias.empty() ? nullptr : pointer<float>(args.bias);
  if (args.checksums.a_sums.empty()) return multiply(queue, a, b, out, shape, bias);
  queue.launch(summed_product_kernel<A, B, Out>,
               op::segments_in(args.rows) * divide_up(args.columns, kTile), a, b, bias, out, shape,
               pointer<float>(args.checksums.sums), pointer<float>(args.checksums.squares));
  run(op::ExpectedSums{args}, queue);
}

}  // namespace

void run(const op::ExpectedSums& args, const Queue& queue) {
  const op::MatMul& product = args.product;
  const std::int64_t segments = op::segments_in(product.rows);
  with_type_of(product.b, [&](auto stored) {
    multiply(
        queue, matrix<float>(product.checksums.a_sums, segments, product.depth, false),
        matrix<decltype(stored)>(product.b, product.depth, product.columns, product.b_transposed),
        matrix<float>(product.checksums.expected, segments, product.columns, false),
        {.rows = segments,
         .columns = product.columns,
         .depth = product.depth,
         .round_b = product.a.type != product.b.type});
  });
}

void run(const op::MatMul& args, const Queue& queue) {
  const bool by_weights = args.b.type == DType::f32;
  invariant(args.out.type == (by_weights ? args.a.type : DType::f32) &&
                (by_weights || args.a.type == DType::bf16),
            "a product gives an activation from weights, or an fp32 gradient from two activations");
  if (args.a.type == DType::f32) return matmul_as<float, float, float>(args, queue);
  if (by_weights) return matmul_as<Bf16, float, Bf16>(args, queue);
  matmul_as<Bf16, Bf16, float>(args, queue);
}

}  // namespace ringfault::cuda
