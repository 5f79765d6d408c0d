#pragma once

#include "ringfault/results/campaign_records.hpp"
#include "ringfault/run/damage/damage.hpp"
#include "ringfault/run/damage/rounding.hpp"

namespace ringfault {

// How a trial ended.
struct TrialEnd {
  FinalState state;
  // True if the run stopped before its last step.
  bool stopped = false;
};

// Judges how much harm each trial of a campaign has done. It remembers the reruns that measure
// rounding noise, and consecutive trials that start in the same step share them.
class DamageJudge {
 public:
  // `tolerance` is relative to the fault-free held-out loss.
  explicit DamageJudge(double tolerance = 0) : tolerance_(tolerance) {}

  // Sets the trial's `damage`, `fingerprint` and `loss_ratio`. `rerun` trains the trial's steps.
  void judge(CampaignRecord& trial, const TrialEnd& end, const FinalState& fault_free,
             RoundingNoise::Rerun rerun);

 private:
  double tolerance_;
  Step noise_step_ = 0;
  RoundingNoise noise_;
};

}  // namespace ringfault
