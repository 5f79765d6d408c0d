#include "ringfault/core/fingerprint.hpp"
#include "ringfault/core/summary.hpp"
#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/warp.cuh"

namespace ringfault::cuda {
namespace {

constexpr std::int64_t kSummaryBlock = op::Summarize::kBlock;
constexpr int kPartialsPerThread = op::Summarize::kPartialsOverBlocks / kThreads;
static_assert(op::Summarize::kPartialsInBlock == 2 * kWarp);

// A Summary in the making. It has no initialisers, which shared memory does not allow.
struct Tally {
  double squares;
  unsigned long long terms, nans, infinities;
  std::uint32_t largest;

  __device__ void add(const Tally& other) {
    squares += other.squares;
    terms += other.terms;
    nans += other.nans;
    infinities += other.infinities;
    largest = other.largest > largest ? other.largest : largest;
  }
};

static_assert(sizeof(Tally) == op::Summarize::scratch_bytes(1));

// A lane's share of a block: pairs of elements, which are two partial sums and one 8-byte word.
struct LaneTally {
  double squares[2] = {0, 0};
  unsigned long long terms = 0;
  std::uint32_t nans = 0, infinities = 0, largest = 0;

  __device__ void take(float2 pair, std::int64_t word_index) {
    terms +=
        fingerprint::word_term(std::uint64_t{bits_of(pair.y)} << 32U | bits_of(pair.x), word_index);
    take(pair.x, squares[0]);
    take(pair.y, squares[1]);
  }

  // The square is exact in double, so the FMA rounds as the CPU's plain sum does.
  __device__ void take(float value, double& partial) {
    partial = fma(double{value}, double{value}, partial);
    const std::uint32_t magnitude = bits_of(value) & kMagnitudeBits;
    if (magnitude < kInfinityBits) {
      largest = magnitude > largest ? magnitude : largest;
    } else if (magnitude == kInfinityBits) {
      ++infinities;
    } else {
      ++nans;
    }
  }
};

// A warp per block of the tensor. A missing last element counts as 0, which changes nothing.
__global__ void summarize_blocks_kernel(const float* values, std::int64_t count, bool aligned,
                                        Tally* tallies) {
  for (std::int64_t block = grid_warp(); block * kSummaryBlock < count; block += grid_warps()) {
    const std::int64_t first_word = block * kSummaryBlock / 2 + lane();
    const std::int64_t end = lesser((block + 1) * kSummaryBlock, count);
    LaneTally own;
    if (aligned && end % kSummaryBlock == 0) {
#pragma unroll 8
      for (int i = 0; i < kSummaryBlock / 2; i += kWarp) {
        own.take(reinterpret_cast<const float2*>(values)[first_word + i], first_word + i);
      }
    } else {
      for (std::int64_t word = first_word; 2 * word < end; word += kWarp) {
        own.take(float2{values[2 * word], 2 * word + 1 < end ? values[2 * word + 1] : 0.0F}, word);
      }
    }
    const double even = warp_sum(own.squares[0]);
    const double odd = warp_sum(own.squares[1]);
    const Tally tally{even + odd, warp_sum(own.terms), warp_sum(own.nans), warp_sum(own.infinities),
                      warp_largest(own.largest)};
    if (lane() == 0) tallies[block] = tally;
  }
}

// One block. Thread t has the partial sums t, t + 256, and so on, and folds those first.
__global__ void summarize_finish_kernel(const Tally* tallies, std::int64_t count, Summary* out) {
  __shared__ Tally folded[kThreads];
  const int thread = static_cast<int>(threadIdx.x);
  Tally own[kPartialsPerThread] = {};
  for (int i = 0; i < kPartialsPerThread; ++i) {
    for (std::int64_t block = thread + i * kThreads; block * kSummaryBlock < count;
         block += op::Summarize::kPartialsOverBlocks) {
      own[i].add(tallies[block]);
    }
  }
  for (int half = kPartialsPerThread / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) own[i].add(own[i + half]);
  }
  folded[thread] = own[0];
  for (int half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (thread < half) folded[thread].add(folded[thread + half]);
  }
  if (thread != 0) return;
  const Tally& all = folded[0];
  // A GPU's conversion of a NaN need not keep its bits.
  const std::uint64_t canonical_nan = 0x7FF8000000000000;
  out->sum_of_squares = all.squares;
  if (all.nans > 0) std::memcpy(&out->sum_of_squares, &canonical_nan, sizeof(double));
  out->fingerprint = all.terms + fingerprint::length_term(count * 4);
  out->nans = static_cast<std::int64_t>(all.nans);
  out->infinities = static_cast<std::int64_t>(all.infinities);
  out->largest_magnitude = float_of(all.largest);
}

}  // namespace

void run(const op::Summarize& args, const Queue& queue, Tensor scratch) {
  const std::int64_t count = args.input.count;
  const bool aligned = static_cast<std::uintptr_t>(args.input.address) % sizeof(float2) == 0;
  queue.launch(summarize_blocks_kernel, blocks_for_warps(divide_up(count, kSummaryBlock)),
               pointer<float>(args.input), count, aligned, pointer<Tally>(scratch));
  queue.launch(summarize_finish_kernel, 1, pointer<Tally>(scratch), count,
               pointer<Summary>(args.out));
}

}  // namespace ringfault::cuda
