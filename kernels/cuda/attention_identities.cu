#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/segment_sums.cuh"

namespace ringfault::cuda {
namespace {

// A thread for each sequence and column, so that neighbouring threads read neighbouring addresses.
template <class Stored>
__global__ void identities_kernel(op::AttentionShape shape, const Stored* qkv, const Stored* out,
                                  const Stored* d_qkv, const Stored* d_out, float relative_limit,
                                  unsigned long long* worst) {
  const std::int64_t width = shape.heads * shape.head_width;
  std::uint64_t own = 0;
  for (std::int64_t place = grid_thread(); place < shape.batch * width; place += grid_threads()) {
    scalar::AttentionSums all{};
#pragma unroll 2
    for (std::int64_t t = 0; t < shape.context; ++t) {
      const std::int64_t start = (place / width * shape.context + t) * width;
      const std::int64_t in_out = start + place % width, in_qkv = in_out + 2 * start;
      all.add_position({widen(qkv[in_qkv]), widen(qkv[in_qkv + width]),
                        widen(qkv[in_qkv + 2 * width]), widen(out[in_out])},
                       {widen(d_qkv[in_qkv]), widen(d_qkv[in_qkv + width]),
                        widen(d_qkv[in_qkv + 2 * width]), widen(d_out[in_out])});
    }
    for (int i = 0; i < scalar::AttentionSums::kIdentities; ++i) {
      const float score = sum_score(all.sums[i], 0, all.squares[i], relative_limit);
      const std::uint64_t here = WorstScore::of(score, place).bits;
      own = here > own ? here : own;
    }
  }
  keep_worst(own, worst);
}

}  // namespace

void run(const op::AttentionIdentities& args, const Queue& queue) {
  const op::AttentionShape& shape = args.shape;
  with_type_of(args.qkv, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(identities_kernel<Stored>, blocks_for_threads(args.out.count / shape.context),
                 shape, pointer<Stored>(args.qkv), pointer<Stored>(args.out),
                 pointer<Stored>(args.d_qkv), pointer<Stored>(args.d_out), args.relative_limit,
                 pointer<unsigned long long>(args.worst));
  });
}

}  // namespace ringfault::cuda
