#pragma once

#include "ringfault/core/function_ref.hpp"
#include "ringfault/detect/scoring/finding.hpp"
#include "ringfault/detect/scoring/history.hpp"

namespace ringfault {

// As ReplayVote::confirm.
using ConfirmSpike =
    FunctionRef<Finding(const std::vector<Rank>& suspects, std::string kind, std::string evidence)>;

// `values` has each rank's gradient norm, then each rank's loss, as far as the settings watch them.
// The score is how many times the most suspect is above what is usual; nothing while there is
// nothing to go by. The values are added to the history.
std::optional<Inspection> judge_spikes(const SpikeSettings& settings, History& history, Step step,
                                       std::vector<double> values, ConfirmSpike confirm);

}  // namespace ringfault
