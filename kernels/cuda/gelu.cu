#include "ringfault/kernels/cuda/kernels.cuh"

namespace ringfault::cuda {
namespace {

template <class Stored>
__global__ void gelu_kernel(const Stored* input, Stored* out, std::int64_t count) {
  for (std::int64_t i = grid_thread(); i < count; i += grid_threads()) {
    out[i] = narrow<Stored>(scalar::gelu(widen(input[i])));
  }
}

template <class Stored>
__global__ void gelu_backward_kernel(const Stored* input, Stored* gradient, std::int64_t count) {
  for (std::int64_t i = grid_thread(); i < count; i += grid_threads()) {
    gradient[i] = narrow<Stored>(widen(gradient[i]) * scalar::gelu_slope(widen(input[i])));
  }
}

}  // namespace

void run(const op::Gelu& args, const Queue& queue) {
  with_type_of(args.input, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(gelu_kernel<Stored>, blocks_for_threads(args.input.count),
                 pointer<Stored>(args.input), pointer<Stored>(args.out), args.input.count);
  });
}

void run(const op::GeluBackward& args, const Queue& queue) {
  with_type_of(args.input, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(gelu_backward_kernel<Stored>, blocks_for_threads(args.input.count),
                 pointer<Stored>(args.input), pointer<Stored>(args.gradient), args.input.count);
  });
}

}  // namespace ringfault::cuda
