#include "ringfault/kernels/corruption_rule.hpp"
#include "ringfault/kernels/cuda/kernels.cuh"

namespace ringfault::cuda {
namespace {

template <class Stored>
__global__ void corrupt_kernel(Stored* target, const std::uint32_t* patterns, float* log,
                               std::int64_t count, std::int64_t stride, std::uint32_t keep) {
  for (std::int64_t i = grid_thread(); i < count; i += grid_threads()) {
    corrupt_element(target[i * stride], keep, patterns[i], log + 2 * i);
  }
}

}  // namespace

void run(const op::Corrupt& args, const Queue& queue) {
  with_type_of(args.target, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(corrupt_kernel<Stored>, blocks_for_threads(args.patterns.count),
                 pointer<Stored>(args.target), pointer<std::uint32_t>(args.patterns),
                 pointer<float>(args.log), args.patterns.count, args.stride, args.keep);
  });
}

}  // namespace ringfault::cuda
