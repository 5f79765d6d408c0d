#include "ringfault/detect/measure/suspect_log.hpp"

#include <algorithm>

#include "ringfault/kernels/checksum_rule.hpp"

namespace ringfault {
namespace {

constexpr std::int64_t kScoreBytes = sizeof(WorstScore);

}  // namespace

SuspectLog::SuspectLog(DeviceMemory& memory, std::int64_t most_operations,
                       std::int64_t most_operands)
    : scores_(memory.allocate(DType::byte, most_operations * kScoreBytes)),
      operands_(memory.allocate(DType::f32, most_operands)) {
  memory.device().run(op::Zero{operands_});
  entries_.reserve(most_operations);
}

Tensor SuspectLog::scores_so_far() const {
  return scores_.slice(0, std::ssize(entries_) * kScoreBytes);
}

SuspectRoom SuspectLog::add(Device& device, const OperationLabel& label, double threshold) {
  if (entries_.empty()) device.run(op::Zero{scores_});
  entries_.push_back(label);
  return {scores_so_far(), operands_, threshold};
}

WorstOperation SuspectLog::worst(Device& device, double threshold, Confirm confirm) const {
  if (entries_.empty()) return {};
  std::vector<WorstScore> scores(entries_.size());
  device.download(scores_so_far(), std::as_writable_bytes(std::span(scores)));
  const auto highest = std::ranges::max_element(scores, {}, &WorstScore::score);
  const auto index = static_cast<std::size_t>(highest - scores.begin());
  WorstOperation worst{highest->score(), entries_[index].module, entries_[index].role};
  if (worst.score <= suspicion_from(threshold)) return worst;
  std::vector<float> operands(operands_.count);
  device.download(operands_, std::as_writable_bytes(std::span(operands)));
  if (!confirm(index, highest->place(), operands)) worst.score = suspicion_from(threshold);
  return worst;
}

}  // namespace ringfault
