#pragma once

#include "ringfault/campaign/scoring/tally.hpp"

// Figures and notes about the checks that every campaign gives, whatever its trainer.
namespace ringfault {

// Returns the median of at least one ratio, with its 95% confidence interval.
StepTimeRatio median_ratio(std::vector<double> ratios);

// Adds a note for each check that has no score in the first tenth of the fault-free run.
void note_blind_starts(const std::vector<CheckOutline>& checks, const CampaignRecord& baseline,
                       std::vector<std::string>& notes);

}  // namespace ringfault
