#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/rotary_rule.hpp"

namespace ringfault::cuda {
namespace {

template <class Stored>
__global__ void rotary_kernel(op::Rotary args) {
  const std::int64_t half = args.shape.head_width / 2, heads = RotaryHead<Stored>::heads_in(args);
  for (std::int64_t pair = grid_thread(); pair < args.grouped.count / 2; pair += grid_threads()) {
    const RotaryHead<Stored> head(args, pair / half / heads, pair / half % heads);
    args.backward ? head.backward(pair % half) : head.forward(pair % half);
  }
}

}  // namespace

void run(const op::Rotary& args, const Queue& queue) {
  with_type_of(args.qkv, [&](auto stored) {
    queue.launch(rotary_kernel<decltype(stored)>, blocks_for_threads(args.grouped.count / 2), args);
  });
}

}  // namespace ringfault::cuda
