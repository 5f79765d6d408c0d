#include <limits>
#include <numbers>

#include "ringfault/kernels/cuda/fast/kernels.cuh"
#include "ringfault/kernels/cuda/packs.cuh"
#include "ringfault/kernels/cuda/warp.cuh"

namespace ringfault::cuda::fast {
namespace {

__device__ float power_of_e(float x) {
  return exp2f(x * std::numbers::log2e_v<float>);
}

// The sum of some logits' exponentials is total * exp(largest).
struct Denominator {
  float largest, total;

  __device__ void raise_to(float other) {
    if (!(other > largest)) return;
    total *= power_of_e(largest - other);
    largest = other;
  }
};

// All threads of a block call it, and each gets the result.
__device__ Denominator of_block(Denominator own) {
  __shared__ Denominator of_warps[kThreads / kWarp];
  own.raise_to(warp_largest(own.largest));
  own.total = warp_sum(own.total);
  // The row before this one may still be in use.
  __syncthreads();
  if (lane() == 0) of_warps[threadIdx.x / kWarp] = own;
  __syncthreads();
  own = of_warps[0];
  for (int warp = 1; warp < kThreads / kWarp; ++warp) {
    own.raise_to(of_warps[warp].largest);
    own.total += of_warps[warp].total * power_of_e(of_warps[warp].largest - own.largest);
  }
  return own;
}

// A block takes a row, so that its second pass finds much of the row in the cache. With a
// vocabulary of 50,257, most rows start in the middle of 16 bytes.
template <class Stored>
__global__ void packed_row_loss_kernel(Stored* all_logits, const std::uint32_t* targets,
                                       float* losses, std::int64_t rows, std::int64_t vocabulary) {
  const float weight = 1.0F / static_cast<float>(rows);
  for (std::int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    Stored* logits = all_logits + row * vocabulary;
    const auto for_own_packs = [&](const auto& action) {
#pragma unroll 2
      for (std::int64_t pack = threadIdx.x; pack < most_packs_in(vocabulary); pack += kThreads) {
        const PackPlace place = aligned_pack(logits, vocabulary, pack);
        action(place, load_pack(logits + place.first, place.count));
      }
    };
    const std::int64_t target = targets[row];
    // Read before the barriers, and so before any thread overwrites it.
    const float target_logit = widen(logits[target]);
    Denominator sum{-std::numeric_limits<float>::max(), 0};
    for_own_packs([&](PackPlace place, Floats values) {
      const auto count = static_cast<int>(place.count);
      float largest = sum.largest;
      for (int i = 0; i < kPack; ++i) {
        values.at[i] = i < count ? values.at[i] : -HUGE_VALF;
        largest = fmaxf(largest, values.at[i]);
      }
      sum.raise_to(largest);
      for (const float value : values.at) sum.total += power_of_e(value - largest);
    });
    sum = of_block(sum);
    if (threadIdx.x == 0) losses[row] = canonical(logf(sum.total) - (target_logit - sum.largest));
    const float share = 1 / sum.total;
    for_own_packs([&](PackPlace place, const Floats& values) {
      store_pack(logits + place.first, place.count, [&](int i) {
        const float probability = power_of_e(values.at[i] - sum.largest) * share;
        return (probability - (target - place.first == i ? 1.0F : 0.0F)) * weight;
      });
    });
  }
}

}  // namespace

void run(const op::CrossEntropy& args, const Tools& tools) {
  const std::int64_t rows = args.targets.count;
  with_type_of(args.logits, [&](auto stored) {
    using Stored = decltype(stored);
    tools.queue.launch(packed_row_loss_kernel<Stored>, rows, pointer<Stored>(args.logits),
                       pointer<std::uint32_t>(args.targets), pointer<float>(args.row_losses), rows,
                       args.logits.count / rows);
  });
  average_row_losses(args, tools.queue);
}

}  // namespace ringfault::cuda::fast
