#include "ringfault/kernels/cuda/kernels.cuh"

namespace ringfault::cuda {
namespace {

__global__ void accumulate_kernel(float* into, const float* addend, std::int64_t count,
                                  float scale) {
  for (std::int64_t i = grid_thread(); i < count; i += grid_threads()) {
    into[i] = canonical((into[i] + addend[i]) * scale);
  }
}

}  // namespace

void run(const op::Accumulate& args, const Queue& queue) {
  queue.launch(accumulate_kernel, blocks_for_threads(args.into.count), pointer<float>(args.into),
               pointer<float>(args.addend), args.into.count, args.scale);
}

}  // namespace ringfault::cuda
