#pragma once

#include "ringfault/kernels/cuda/launch.cuh"

// The matrix product behind MatMul and attention: one FMA chain over k for each output.
namespace ringfault::cuda {

// A block makes a 64 x 64 tile and a thread 4 x 4 of it, from slices 16 deep in shared memory.
inline constexpr int kTile = 64, kPatch = 4, kSlice = op::kCausalBlock;
static_assert(kTile / kPatch * (kTile / kPatch) == kThreads && kSlice % kPatch == 0);

// One matrix for each sequence and head.
template <class Element>
struct Matrices {
  Element* data;
  std::int64_t row_step, column_step;
  std::int64_t sequence_step = 0, head_step = 0;

  RINGFAULT_PORTABLE Matrices transposed() const {
    return {data, column_step, row_step, sequence_step, head_step};
  }
  __device__ Matrices of_head(std::int64_t head, std::int64_t heads) const {
    return {data + head / heads * sequence_step + head % heads * head_step, row_step, column_step};
  }
  __device__ Element& at(std::int64_t row, std::int64_t column) const {
    return data[row * row_step + column * column_step];
  }
};

// Which blocks of 16 a product leaves out: outputs above the diagonal, or terms after or before it.
enum class Causal : std::uint8_t { no, lower_outputs, terms_up_to_row, terms_from_row };

struct ProductShape {
  std::int64_t rows, columns, depth;
  std::int64_t sequences = 1, heads = 1;
  Causal causal = Causal::no;
  bool round_b = false;
};

// The padding spreads a column over the banks and keeps rows aligned for 16-byte loads.
struct alignas(16) Slice {
  float values[kSlice][kTile + 4];
};

// slice[k][i] = source(first + i, first_k + k), with neighbouring threads on neighbouring
// addresses.
template <class Element>
__device__ void load_slice(Slice& slice, Matrices<Element> source, std::int64_t first,
                           std::int64_t end, std::int64_t first_k, std::int64_t depth, bool round) {
  const bool along_k = source.column_step == 1;
  for (int index = static_cast<int>(threadIdx.x); index < kSlice * kTile; index += kThreads) {
    const int k = along_k ? index % kSlice : index / kTile;
    const int i = along_k ? index / kSlice : index % kTile;
    const bool inside = first + i < end && first_k + k < depth;
    const float value = inside ? widen(source.at(first + i, first_k + k)) : 0.0F;
    slice.values[k][i] = round ? widen(narrow<Bf16>(value)) : value;
  }
}

// Whether any of `count` rows from `row` on has terms in the slice at k.
__device__ inline bool takes_terms(Causal causal, std::int64_t row, int count, std::int64_t k) {
  if (causal == Causal::terms_up_to_row) return k < row + count;
  return causal != Causal::terms_from_row || k + kSlice > row;
}

// Calls watch(row, column, value) with each output's place in the tile and its fp32 value.
template <class A, class B, class Out, class Watch>
__device__ void multiply_tile(Matrices<A> a, Matrices<B> b, const float* bias, Matrices<Out> out,
                              const ProductShape& shape, std::int64_t top, std::int64_t left,
                              const Watch& watch) {
  __shared__ Slice a_slice;
  __shared__ Slice b_slice;
  const int row = static_cast<int>(threadIdx.x) / (kTile / kPatch) * kPatch;
  const int column = static_cast<int>(threadIdx.x) % (kTile / kPatch) * kPatch;
  const bool has_outputs = top + row < shape.rows && left + column < shape.columns;
  float sums[kPatch][kPatch] = {};
  for (std::int64_t first_k = 0; first_k < shape.depth; first_k += kSlice) {
    if (!takes_terms(shape.causal, top, kTile, first_k)) continue;
    load_slice(a_slice, a, top, shape.rows, first_k, shape.depth, false);
    load_slice(b_slice, b.transposed(), left, shape.columns, first_k, shape.depth, shape.round_b);
    __syncthreads();
    // The padding is left out of the chain: adding 0 would turn a sum of -0 into +0.
    const bool active = has_outputs && takes_terms(shape.causal, top + row, kPatch, first_k);
    const int terms = active ? static_cast<int>(lesser(kSlice, shape.depth - first_k)) : 0;
#pragma unroll 4
    for (int k = 0; k < terms; ++k) {
      for (int i = 0; i < kPatch; ++i) {
        for (int j = 0; j < kPatch; ++j) {
          sums[i][j] = fmaf(a_slice.values[k][row + i], b_slice.values[k][column + j], sums[i][j]);
        }
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < kPatch * kPatch; ++i) {
    const std::int64_t r = top + row + i / kPatch;
    const std::int64_t c = left + column + i % kPatch;
    const float sum = sums[i / kPatch][i % kPatch];
    if (r >= shape.rows || c >= shape.columns) continue;
    const float value = bias != nullptr ? sum + bias[c] : sum;
    out.at(r, c) = narrow<Out>(value);
    watch(r - top, c - left, value);
  }
}

template <class A, class B, class Out>
__global__ void __launch_bounds__(kThreads)
    product_kernel(Matrices<A> a, Matrices<B> b, const float* bias, Matrices<Out> out,
                   ProductShape shape) {
  const std::int64_t across = divide_up(shape.columns, kTile);
  const std::int64_t per_head = divide_up(shape.rows, kTile) * across;
  for (std::int64_t tile = blockIdx.x; tile < shape.sequences * shape.heads * per_head;
       tile += gridDim.x) {
    const std::int64_t head = tile / per_head;
    const std::int64_t top = tile % per_head / across * kTile;
    const std::int64_t left = tile % across * kTile;
    if (shape.causal == Causal::lower_outputs && left > top) continue;
    multiply_tile(a.of_head(head, shape.heads), b.of_head(head, shape.heads), bias,
                  out.of_head(head, shape.heads), shape, top, left,
                  [](std::int64_t, std::int64_t, float) {});
  }
}

template <class A, class B, class Out>
void multiply(const Queue& queue, Matrices<A> a, Matrices<B> b, Matrices<Out> out,
              ProductShape shape, const float* bias = nullptr) {
  const std::int64_t tiles = divide_up(shape.rows, kTile) * divide_up(shape.columns, kTile);
  queue.launch(product_kernel<A, B, Out>, shape.sequences * shape.heads * tiles, a, b, bias, out,
               shape);
}

}  // namespace ringfault::cuda
