#include "ringfault/kernels/checksum_rule.hpp"
#include "ringfault/kernels/cpu/kernels.hpp"

namespace ringfault::cpu {

void run(const op::KeepSuspect& args) {
  const auto* scores = pointer<WorstScore>(args.scores);
  const std::int64_t count = args.scores.bytes() / std::int64_t{sizeof(WorstScore)};
  if (!is_new_suspect(scores, count, args.threshold)) return;
  auto* out = pointer<float>(args.out);
  for (const op::KeepSuspect::Block& block : args.blocks) {
    for (std::int64_t i = 0; i < block.rows * block.columns; ++i)
      *out++ = suspect_element(args, block, scores[count - 1].place(), i);
  }
}

}  // namespace ringfault::cpu
