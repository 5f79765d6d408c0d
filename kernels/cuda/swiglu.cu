#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/packs.cuh"

namespace ringfault::cuda {
namespace {

template <class Stored>
__global__ void swiglu_kernel(const Stored* input, Stored* out, std::int64_t rows,
                              std::int64_t width) {
  const std::int64_t packs = divide_up(width, kPack);
  for (std::int64_t pack = grid_thread(); pack < rows * packs; pack += grid_threads()) {
    const std::int64_t start = pack / packs * width, column = pack % packs * kPack;
    const Floats gate = load_pack(input + 2 * start + column, width - column);
    const Floats value = load_pack(input + 2 * start + width + column, width - column);
    store_pack(out + start + column, width - column,
               [&](int i) { return scalar::silu(gate.at[i]) * value.at[i]; });
  }
}

template <class Stored>
__global__ void swiglu_backward_kernel(const Stored* input, const Stored* d_out, Stored* d_input,
                                       std::int64_t rows, std::int64_t width) {
  const std::int64_t packs = divide_up(width, kPack);
  for (std::int64_t pack = grid_thread(); pack < rows * packs; pack += grid_threads()) {
    const std::int64_t start = pack / packs * width, column = pack % packs * kPack;
    const Floats gate = load_pack(input + 2 * start + column, width - column);
    const Floats value = load_pack(input + 2 * start + width + column, width - column);
    const Floats gradient = load_pack(d_out + start + column, width - column);
    store_pack(d_input + 2 * start + column, width - column, [&](int i) {
      return gradient.at[i] * value.at[i] * scalar::silu_slope(gate.at[i]);
    });
    store_pack(d_input + 2 * start + width + column, width - column,
               [&](int i) { return gradient.at[i] * scalar::silu(gate.at[i]); });
  }
}

}  // namespace

void run(const op::SwiGlu& args, const Queue& queue) {
  with_type_of(args.input, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(swiglu_kernel<Stored>, blocks_for_packs(args.out.count),
                 pointer<Stored>(args.input), pointer<Stored>(args.out),
                 args.out.count / args.width, args.width);
  });
}

void run(const op::SwiGluBackward& args, const Queue& queue) {
  with_type_of(args.input, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(swiglu_backward_kernel<Stored>, blocks_for_packs(args.d_out.count),
                 pointer<Stored>(args.input), pointer<Stored>(args.d_out),
                 pointer<Stored>(args.d_input), args.d_out.count / args.width, args.width);
  });
}

}  // namespace ringfault::cuda
