#pragma once

#include "ringfault/detect/scoring/copies.hpp"

namespace ringfault {

// `norm.reduced`, from the norms by rank. A mean is no longer than the longest of its parts, so
// this needs no history and no replay. Nothing if that holds.
std::optional<Inspection> judge_reduced_norm(const std::vector<double>& own,
                                             const std::vector<double>& reduced, double threshold,
                                             AskVote vote_on_copies);

}  // namespace ringfault
