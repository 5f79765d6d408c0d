#include "ringfault/kernels/cuda/fast/kernels.cuh"
#include "ringfault/kernels/cuda/fast/softmax.cuh"

namespace ringfault::cuda::fast {
namespace {

template <class Stored>
__global__ void packed_row_loss_kernel(Stored* all_logits, const std::uint32_t* targets,
                                       float* losses, std::int64_t rows, std::int64_t vocabulary) {
  const float weight = 1.0F / static_cast<float>(rows);
  for (std::int64_t row = grid_warp(); row < rows; row += grid_warps()) {
    Stored* logits = all_logits + row * vocabulary;
    const std::int64_t target = targets[row];
    // Read before the shuffles, which no lane passes alone, and so before any lane overwrites it.
    const float target_logit = widen(logits[target]);
    const Softmax softmax(logits, vocabulary, 1.0F);
    if (lane() == 0)
      losses[row] = canonical(logf(softmax.total) - (target_logit - softmax.largest));
      // With a vocabulary of 50,257, most rows start in the middle of 16 bytes.
#pragma unroll 2
    for (std::int64_t pack = lane(); pack < most_packs_in(vocabulary); pack += kWarp) {
      const PackPlace place = aligned_pack(logits, vocabulary, pack);
      const Floats values = load_pack(logits + place.first, place.count);
      store_pack(logits + place.first, place.count, [&](int i) {
        return (softmax.of(values.at[i]) - (place.first + i == target ? 1.0F : 0.0F)) * weight;
      });
    }
  }
}

}  // namespace

void run(const op::CrossEntropy& args, const Tools& tools) {
  const std::int64_t rows = args.targets.count;
  with_type_of(args.logits, [&](auto stored) {
    using Stored = decltype(stored);
    tools.queue.launch(packed_row_loss_kernel<Stored>, blocks_for_warps(rows),
                       pointer<Stored>(args.logits), pointer<std::uint32_t>(args.targets),
                       pointer<float>(args.row_losses), rows, args.logits.count / rows);
  });
  average_row_losses(args, tools.queue);
}

}  // namespace ringfault::cuda::fast
