#include "ringfault/detect/catalog/own_pass.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace ringfault {

CheckRule own_pass_rule(Measurement needs, std::vector<WorstOperation> Measurements::*by_rank,
                        double threshold, OwnPassWords words) {
  const auto judge = [=](const CheckInput& input) -> Inspection {
    const std::vector<WorstOperation>& all = input.measured.*by_rank;
    const WorstOperation worst = std::ranges::max(all, {}, &WorstOperation::score);
    if (worst.score <= threshold) return {worst.score};
    Finding finding{
        words.kind, "", {input.measured.module_names[worst.module]}, {{}, words.reason}};
    for (Rank rank = 0; rank < std::ssize(all); ++rank) {
      if (all[rank].score > threshold) finding.blame.ranks.push_back(rank);
    }
    constexpr std::array kTensors{"output", "recomputed output", "input gradient",
                                  "weight gradient"};
    finding.evidence =
        fmt::format("the {} of {} on {} {}", kTensors.at(static_cast<std::size_t>(worst.role)),
                    finding.tensors.front(), numbered("rank", finding.blame.ranks), words.evidence);
    return {worst.score, finding};
  };
  return {Stage::own_gradient, {needs}, judge};
}

}  // namespace ringfault
