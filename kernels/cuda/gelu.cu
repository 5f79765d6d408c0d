#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/packs.cuh"

namespace ringfault::cuda {
namespace {

template <class Stored>
__global__ void gelu_kernel(const Stored* input, Stored* out, std::int64_t count) {
  for (std::int64_t first = grid_thread() * kPack; first < count; first += grid_threads() * kPack) {
    const Floats x = load_pack(input + first, count - first);
    store_pack(out + first, count - first, [&](int i) { return scalar::gelu(x.at[i]); });
  }
}

template <class Stored>
__global__ void gelu_backward_kernel(const Stored* input, Stored* gradient, std::int64_t count) {
  for (std::int64_t first = grid_thread() * kPack; first < count; first += grid_threads() * kPack) {
    const Floats x = load_pack(input + first, count - first);
    const Floats d_out = load_pack(gradient + first, count - first);
    store_pack(gradient + first, count - first,
               [&](int i) { return d_out.at[i] * scalar::gelu_slope(x.at[i]); });
  }
}

}  // namespace

void run(const op::Gelu& args, const Queue& queue) {
  with_type_of(args.input, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(gelu_kernel<Stored>, blocks_for_packs(args.input.count),
                 pointer<Stored>(args.input), pointer<Stored>(args.out), args.input.count);
  });
}

void run(const op::GeluBackward& args, const Queue& queue) {
  with_type_of(args.input, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(gelu_backward_kernel<Stored>, blocks_for_packs(args.input.count),
                 pointer<Stored>(args.input), pointer<Stored>(args.gradient), args.input.count);
  });
}

}  // namespace ringfault::cuda
