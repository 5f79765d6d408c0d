#include "ringfault/detect/scoring/seal.hpp"

#include <fmt/core.h>

#include <array>
#include <bit>

namespace ringfault {

Inspection judge_seals(const std::vector<unsigned>& broken) {
  constexpr std::array kNames{"weights", "optimizer's state", "own gradient", "reduced gradient"};
  Inspection inspection;
  std::vector<Rank> ranks;
  unsigned any = 0;
  for (Rank rank = 0; rank < std::ssize(broken); ++rank) {
    inspection.score += std::popcount(broken[rank]);
    any |= broken[rank];
    if (broken[rank] != 0) ranks.push_back(rank);
  }
  if (any == 0) return inspection;
  std::vector<std::string> buffers;
  for (int buffer = 0; buffer < kSealedBuffers; ++buffer) {
    if ((any >> buffer & 1U) != 0) buffers.emplace_back(kNames[buffer]);
  }
  inspection.finding = {
      "mismatch",
      fmt::format("the seal is broken on the {} of {}", listed(buffers), numbered("rank", ranks)),
      {},
      {ranks, "it changed there while nothing was writing it"}};
  return inspection;
}

}  // namespace ringfault
