#pragma once

#include "ringfault/detect/scoring/finding.hpp"

namespace ringfault {

enum Sealed : std::uint8_t { kWeights, kOptimizer, kOwnGradient, kReducedGradient, kSealedBuffers };

// `broken` has, by rank, a bit for each Sealed buffer that changed between its write and its use.
// Such a rank has convicted itself. The score is the number of broken seals.
Inspection judge_seals(const std::vector<unsigned>& broken);

}  // namespace ringfault
