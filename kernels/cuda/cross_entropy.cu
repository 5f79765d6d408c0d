#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/cuda/warp.cuh"

namespace ringfault::cuda {
namespace {

template <class Stored>
__global__ void row_loss_kernel(Stored* all_logits, const std::uint32_t* targets, float* losses,
                                std::int64_t rows, std::int64_t vocabulary, float weight) {
  for (std::int64_t row = grid_warp(); row < rows; row += grid_warps()) {
    Stored* logits = all_logits + row * vocabulary;
    const std::int64_t target = targets[row];
    const float largest = row_largest(vocabulary, [&](std::int64_t i) { return widen(logits[i]); });
    const auto power = [&](std::int64_t i) {
      return scalar::exponential(widen(logits[i]) - largest);
    };
    const float total = row_sum(vocabulary, power);
    const float scale = weight / total;
    for (std::int64_t i = lane(); i < vocabulary; i += kWarp) {
      if (i == target)
        losses[row] = canonical(scalar::logarithm(total) - (widen(logits[i]) - largest));
      logits[i] = narrow<Stored>(i == target ? fmaf(power(i), scale, -weight) : power(i) * scale);
    }
  }
}

__global__ void mean_loss_kernel(const float* losses, float* loss, std::int64_t rows,
                                 float weight) {
  if (grid_warp() != 0) return;
  const float total = row_sum(rows, [&](std::int64_t row) { return losses[row]; });
  if (lane() == 0) *loss = canonical(weight * total);
}

}  // namespace

void run(const op::CrossEntropy& args, const Queue& queue) {
  const std::int64_t rows = args.targets.count;
  const float weight = 1.0F / static_cast<float>(rows);
  auto* losses = pointer<float>(args.row_losses);
  with_type_of(args.logits, [&](auto stored) {
    using Stored = decltype(stored);
    queue.launch(row_loss_kernel<Stored>, blocks_for_warps(rows), pointer<Stored>(args.logits),
                 pointer<std::uint32_t>(args.targets), losses, rows, args.logits.count / rows,
                 weight);
  });
  average_row_losses(args, queue);
}

void average_row_losses(const op::CrossEntropy& args, const Queue& queue) {
  const std::int64_t rows = args.targets.count;
  queue.launch(mean_loss_kernel, 1, pointer<float>(args.row_losses), pointer<float>(args.loss),
               rows, 1.0F / static_cast<float>(rows));
}

}  // namespace ringfault::cuda
