#pragma once

#include "ringfault/analysis/check_set.hpp"
#include "ringfault/analysis/chosen_thresholds.hpp"

namespace ringfault::analysis {

// What each check made of each trial at the chosen thresholds, and so what any set of them catches.
class SetCoverage {
 public:
  // `campaign` must outlive it.
  SetCoverage(const ScoredCampaign& campaign, const ChosenThresholds& chosen);

  // By trial: the checks that blamed the faulty node and no other.
  std::vector<CheckSet> right_blamers(Half half) const;
  // The checks that blamed a healthy node in some trial of the half.
  CheckSet wrong_blamers(Half half) const;

  // The counts of `detected`, `confirmed` and `blamed_right` with their intervals, and the same for
  // the `quiet` trials. Blame is right if some check of the set is right and none is wrong.
  nlohmann::ordered_json to_json(CheckSet set, std::initializer_list<Half> halves) const;
  // Up to 100 trials in which the set confirmed no alarm.
  nlohmann::ordered_json escapes_from(CheckSet set) const;

 private:
  struct Trial {
    const CampaignRecord* record;
    Half half;
    CheckSet detected = 0, confirmed = 0, right = 0, wrong = 0;
  };

  // By number.
  std::vector<Trial> trials_;
};

}  // namespace ringfault::analysis
