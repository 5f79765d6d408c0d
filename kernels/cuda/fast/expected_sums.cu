#include "ringfault/kernels/cuda/fast/fragments.cuh"
#include "ringfault/kernels/cuda/fast/kernels.cuh"
#include "ringfault/kernels/cuda/packed.cuh"
#include "ringfault/kernels/cuda/packs.cuh"

// op::ExpectedSums on the tensor cores, so that reading b is all that takes time. Each fp32 segment
// sum is the sum of two bf16 numbers, to within 2^-16 of its size.
namespace ringfault::cuda::fast {
namespace {

using Expected = op::ExpectedSums;

struct SumsProduct {
  const float* a_sums;
  const Bf16* b;
  // [part, segment, column]
  float* out;
  int segments, columns, depth, depth_of_part;
};

// Some terms of the columns of a tile, as they lie in b. Past b's end they are 0.
template <bool Transposed>
struct alignas(16) ColumnSlice {
  static constexpr int kColumns = Expected::kTileColumns, kDepth = 8192 / kColumns;
  static constexpr int kLength = Transposed ? kDepth : kColumns, kStep = kLength + 8;

  __device__ void fetch(const SumsProduct& product, int left, int first, int end) {
    constexpr int kLinesAtOnce = kThreads * kPack / kLength;
    const int line = threadIdx.x * kPack / kLength, along = threadIdx.x * kPack % kLength;
    const int column = left + (Transposed ? line : along), k = first + (Transposed ? along : line);
    const std::int64_t step = Transposed ? product.depth : product.columns;
    const Bf16* source = product.b + (Transposed ? column * step + k : k * step + column);
#pragma unroll
    for (int down = 0; down < kColumns * kDepth / kLength; down += kLinesAtOnce) {
      Bf16* target = values + (line + down) * kStep + along;
      if (column + (Transposed ? down : 0) < product.columns && k + (Transposed ? 0 : down) < end) {
        __pipeline_memcpy_async(target, source, 16);
      } else {
        *reinterpret_cast<Pack<Bf16>*>(target) = {};
      }
      source += kLinesAtOnce * step;
    }
    __pipeline_commit();
  }

  __device__ const Bf16* at(int k, int column) const {
    return values + (Transposed ? column * kStep + k : k * kStep + column);
  }

  Bf16 values[kColumns * kDepth / kLength * kStep];
};

// A block takes one part of the depth of one tile. A warp takes 16 segments and half the columns.
template <bool Transposed>
__global__ void __launch_bounds__(kThreads, 2)
    expected_sums_kernel(const __grid_constant__ SumsProduct product) {
  using Slice = ColumnSlice<Transposed>;
  constexpr int kAcross = Slice::kColumns / 2 / kFragment, kDeep = Slice::kDepth / kFragment;
  static_assert(kThreads / kWarp / 2 * kFragment == Expected::kTileSegments);
  __shared__ Slice slices[2];
  const auto down = static_cast<unsigned>(divide_up(product.segments, Expected::kTileSegments));
  const auto across = static_cast<unsigned>(divide_up(product.columns, Slice::kColumns));
  const int warp = static_cast<int>(threadIdx.x) / kWarp, part = blockIdx.x / down / across;
  const int top = blockIdx.x % down * Expected::kTileSegments + warp / 2 * kFragment;
  const int left = blockIdx.x / down % across * Slice::kColumns;
  const int own_left = warp % 2 * kAcross * kFragment, first = part * product.depth_of_part;
  const int end = lesser(std::int64_t{first} + product.depth_of_part, product.depth);

  // The sums of rows past the last segment are not stored.
  const int upper = lesser(top + row_of_pair(0), product.segments - 1);
  const float* row = product.a_sums + std::int64_t{upper} * product.depth;
  const bool has_lower = top + row_of_pair(1) < product.segments;
  using Pair = Packed<float, 2>;
  const auto load = [&](int k, Pair(&pairs)[kPairs]) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int term = k + column_of_pair(i);
      const int lower = i % 2 * kFragment / 2 * product.depth;
      pairs[i] = term < end && (i % 2 == 0 || has_lower) ? Pair::load(row + lower + term) : Pair{};
    }
  };
  Pair next[kDeep][kPairs];
  Sums sums[kAcross] = {};
  slices[0].fetch(product, left, first, end);
#pragma unroll
  for (int deep = 0; deep < kDeep; ++deep) load(first + deep * kFragment, next[deep]);
#pragma unroll 1
  for (int k = first, turn = 0; k < end; k += Slice::kDepth, turn ^= 1) {
    __pipeline_wait_prior(0);
    __syncthreads();
    if (k + Slice::kDepth < end) slices[turn ^ 1].fetch(product, left, k + Slice::kDepth, end);
    if (top >= product.segments) continue;
#pragma unroll
    for (int deep = 0; deep < kDeep; ++deep) {
      Factor high, low;
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        const float x = next[deep][i].at(0), y = next[deep][i].at(1);
        high.pairs[i] = rounded_pair(x, y);
        low.pairs[i] = rounded_pair(x - half_of(high.pairs[i], 0), y - half_of(high.pairs[i], 1));
      }
      load(k + Slice::kDepth + deep * kFragment, next[deep]);
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const SharedFactor<Transposed, Slice::kStep> b(
            slices[turn].at(deep * kFragment, own_left + j * kFragment));
        b.add_product(sums[j], high);
        b.add_product(sums[j], low);
      }
    }
  }
  float* out = product.out + std::int64_t{part} * product.segments * product.columns;
#pragma unroll
  for (int i = 0; i < kAcross * kPairs; ++i) {
    const std::int64_t segment = top + row_of_pair(i % kPairs);
    const int column = left + own_left + i / kPairs * kFragment + column_of_pair(i % kPairs);
    Packed<float, 2>::store(out + segment * product.columns + column,
                            segment < product.segments ? product.columns - column : 0,
                            [&](int j) { return sums[i / kPairs].pairs[i % kPairs][j]; });
  }
}

__global__ void add_parts_kernel(const float* parts, float* out, std::int64_t count, int number) {
  for (std::int64_t first = grid_thread() * 2; first < count; first += grid_threads() * 2) {
    float sums[2] = {};
#pragma unroll 8
    for (int part = 0; part < number; ++part) {
      const auto terms = Packed<float, 2>::load(parts + part * count + first);
      for (int i = 0; i < 2; ++i) sums[i] += terms.at(i);
    }
    Packed<float, 2>::store(out + first, 2, [&](int i) { return sums[i]; });
  }
}

}  // namespace

bool fits_tensor_cores(const op::ExpectedSums& args) {
  const op::MatMul& product = args.product;
  return args.may_round && product.b.type == DType::bf16 && product.depth > 0 &&
         std::max(product.depth, product.columns) < 1 << 27 && product.columns % kPack == 0 &&
         Packed<Bf16, kPack>::fits(pointer<Bf16>(product.b), product.depth) &&
         Packed<float, 2>::fits(pointer<float>(product.checksums.a_sums), product.depth);
}

void expect_on_tensor_cores(const op::ExpectedSums& args, const Queue& queue, Tensor scratch) {
  const op::MatMul& product = args.product;
  const std::int64_t segments = op::segments_in(product.rows), count = segments * product.columns;
  const std::int64_t depth_of_part = divide_up(product.depth, args.most_parts() * 64) * 64;
  const std::int64_t parts = divide_up(product.depth, depth_of_part), blocks = args.tiles() * parts;
  float* expected = pointer<float>(product.checksums.expected);
  Queue{queue.stream, blocks}.launch(
      product.b_transposed ? expected_sums_kernel<true> : expected_sums_kernel<false>, blocks,
      SumsProduct{pointer<float>(product.checksums.a_sums), pointer<Bf16>(product.b),
                  parts > 1 ? pointer<float>(scratch) : expected, static_cast<int>(segments),
                  static_cast<int>(product.columns), static_cast<int>(product.depth),
                  static_cast<int>(depth_of_part)});
  if (parts > 1) {
    queue.launch(add_parts_kernel, blocks_for_threads(count / 2), pointer<float>(scratch), expected,
                 count, static_cast<int>(parts));
  }
}

}  // namespace ringfault::cuda::fast
