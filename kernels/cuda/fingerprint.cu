#include "ringfault/core/fingerprint.hpp"
#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/warp.cuh"

namespace ringfault::cuda {
namespace {

// An integer sum is the same in any order, so here an atomic is allowed.
__global__ void fingerprint_kernel(const std::uint8_t* bytes, std::int64_t size,
                                   std::int64_t aligned_words, unsigned long long* total) {
  unsigned long long sum = grid_thread() == 0 ? fingerprint::length_term(size) : 0;
  std::int64_t index = grid_thread();
#pragma unroll 4
  for (; index < aligned_words; index += grid_threads()) {
    sum += fingerprint::word_term(reinterpret_cast<const std::uint64_t*>(bytes)[index], index);
  }
  for (; 8 * index < size; index += grid_threads()) {
    std::uint64_t word = 0;
    for (std::int64_t i = lesser(8 * index + 8, size); i-- > 8 * index;)
      word = word << 8U | bytes[i];
    sum += fingerprint::word_term(word, index);
  }
  sum = warp_sum(sum);
  if (lane() == 0) atomicAdd(total, sum);
}

}  // namespace

void run(const op::Fingerprint& args, const Queue& queue) {
  const std::int64_t size = args.input.bytes();
  const bool aligned = static_cast<std::uintptr_t>(args.input.address) % 8 == 0;
  run(op::Zero{args.out.slice(0, 8)}, queue);
  queue.launch(fingerprint_kernel, blocks_for_threads(size / 8 + 1),
               pointer<std::uint8_t>(args.input), size, aligned ? size / 8 : 0,
               pointer<unsigned long long>(args.out));
}

}  // namespace ringfault::cuda
