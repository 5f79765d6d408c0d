#pragma once

#include "ringfault/campaign/scoring/tally.hpp"

// Holds what the checks said against the truth, whatever trainer they ran in.
namespace ringfault {

struct JudgedAlarm {
  // Steps since the fault's.
  Step since = 0;
  std::vector<Node> blamed;
  bool cleared = false;
  bool also_without_the_fault = false;
};

void count_alarm(const JudgedAlarm& alarm, const std::vector<Node>& faulty, CheckRecord& check);

// With its interval. There must be a ratio.
StepTimeRatio median_ratio(std::vector<double> ratios);

// For each check that has no score in the first tenth of the fault-free run.
void note_blind_starts(const std::vector<CheckOutline>& checks, const CampaignRecord& baseline,
                       std::vector<std::string>& notes);

}  // namespace ringfault
