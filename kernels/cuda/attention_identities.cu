#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/segment_sums.cuh"

namespace ringfault::cuda {
namespace {

template <class Stored>
__device__ scalar::AttentionSums identity_sums(const op::AttentionIdentities& args,
                                               std::int64_t place) {
  const std::int64_t group = args.shape.heads / args.kv_heads;
  const std::int64_t channel = place % args.shape.head_width;
  const std::int64_t key_head = place / args.shape.head_width % args.kv_heads;
  const std::int64_t sequence = place / args.shape.head_width / args.kv_heads;
  scalar::AttentionSums all{};
  for (std::int64_t member = 0; member < group; ++member) {
    const std::int64_t keys = member == 0 ? args.keys : 0;
#pragma unroll 2
    for (std::int64_t t = 0; t < args.shape.context || t < keys; ++t) {
      float x[4], d_x[4];
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        const bool of_keys = part == 1 || part == 2;
        const std::int64_t head = of_keys ? key_head : key_head * group + member;
        const auto load = [&](const op::Heads& tensor) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          const auto* values = reinterpret_cast<const Stored*>(tensor.values.address);
          return widen(values[tensor.offset(sequence, head, t) + channel]);
        };
        const bool exists = t < (of_keys ? keys : args.shape.context);
        x[part] = exists ? load(args.x[part]) : 0.0F;
        d_x[part] = exists ? load(args.d_x[part]) : 0.0F;
      }
      all.add_position(x, d_x);
    }
  }
  return all;
}

// A thread for each place, so that neighbouring threads read neighbouring addresses.
template <class Stored>
__global__ void identities_kernel(op::AttentionIdentities args, std::int64_t places,
                                  unsigned long long* worst) {
  std::uint64_t own = 0;
  for (std::int64_t place = grid_thread(); place < places; place += grid_threads()) {
    const scalar::AttentionSums all = identity_sums<Stored>(args, place);
    for (int i = 0; i < scalar::AttentionSums::kIdentities; ++i) {
      const float score = sum_score(all.sums[i], 0, all.squares[i], args.relative_limit);
      const std::uint64_t here = WorstScore::of(score, place).bits;
      own = here > own ? here : own;
    }
  }
  keep_worst(own, worst);
}

}  // namespace

void run(const op::AttentionIdentities& args, const Queue& queue) {
  const std::int64_t places = args.shape.batch * args.kv_heads * args.shape.head_width;
  with_type_of(args.x[0].values, [&](auto stored) {
    queue.launch(identities_kernel<decltype(stored)>, blocks_for_threads(places), args, places,
                 pointer<unsigned long long>(args.worst));
  });
}

}  // namespace ringfault::cuda
