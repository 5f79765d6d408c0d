#pragma once

#include <optional>

#include "ringfault/campaign/baseline.hpp"
#include "ringfault/campaign/fault_free_passes.hpp"
#include "ringfault/campaign/scoring/damage_judge.hpp"

namespace ringfault {

// Runs trials on one machine. It keeps a fault-free run of its own, takes that forward to each
// trial's step, and forks from it. So trials are cheapest in the order of their steps, memory does
// not grow with the run, and every machine repeats the baseline.
class TrialRunner {
 public:
  TrialRunner(const CampaignConfig& config, const Baseline& baseline, const Machine& machine)
      : config_(config),
        baseline_(baseline),
        machine_(machine),
        judge_(config.run.damage_tolerance) {}

  CampaignRecord run(std::int64_t number, FunctionRef<void()> between_steps);

  // The first step after which its own fault-free run differed from the baseline.
  std::optional<Step> first_difference() const { return first_difference_; }

 private:
  void advance_to(Step step, FunctionRef<void()> between_steps);
  TrialEnd fork(CampaignRecord& trial, FunctionRef<void()> between_steps);
  void reuse_passes(const Fault& fault, Trainer& trainer);
  TrialEnd run_with_recovery(CampaignRecord& trial, FunctionRef<void()> between_steps);
  // Returns the held-out loss after the trial's steps with RoundingNoise::fault_of_rerun(number).
  double rerun(const CampaignRecord& trial, int number, FunctionRef<void()> between_steps);

  const CampaignConfig& config_;
  const Baseline& baseline_;
  Machine machine_;
  std::optional<FaultFreeRun> origin_;
  // Of the step after the origin's.
  std::optional<FaultFreePasses> passes_;
  std::optional<Step> first_difference_;
  DamageJudge judge_;
};

}  // namespace ringfault
