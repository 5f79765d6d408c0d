#include "ringfault/kernels/cuda/kernels.cuh"
#include "ringfault/kernels/element_update.hpp"

namespace ringfault::cuda {
namespace {

// The norm is read where it was computed, so clipping costs no transfer.
template <class Rule>
__global__ void update_kernel(ElementUpdate<Rule> update, const Summary* summary, double clip_norm,
                              std::int64_t count, const std::uint32_t* rows,
                              std::int64_t row_width) {
  const ClipFactors clip = clip_factors(summary->sum_of_squares, clip_norm);
  for (std::int64_t i = grid_thread(); i < count; i += grid_threads()) {
    update.apply(rows == nullptr ? i : rows[i / row_width] * row_width + i % row_width, clip);
  }
}

template <class Rule>
void update_with(const Rule& rule, const op::Update& args, const Queue& queue) {
  const bool dense = args.rows.empty();
  const std::int64_t count = dense ? args.weights.count : args.rows.count * args.row_width;
  queue.launch(update_kernel<Rule>, blocks_for_threads(count),
               ElementUpdate<Rule>(rule, args, pointer<float>), pointer<Summary>(args.summary),
               args.clip_norm, count, dense ? nullptr : pointer<std::uint32_t>(args.rows),
               args.row_width);
}

}  // namespace

void run(const op::Update& args, const Queue& queue) {
  std::visit([&](const auto& rule) { update_with(rule, args, queue); }, args.rule);
}

}  // namespace ringfault::cuda
