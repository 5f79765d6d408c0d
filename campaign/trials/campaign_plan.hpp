#pragma once

#include <string>
#include <vector>

#include "ringfault/campaign/run_plan.hpp"
#include "ringfault/core/store/campaign_records.hpp"

namespace ringfault {

// A scenario with its [campaign] table.
class CampaignPlan {
 public:
  static CampaignPlan read(Document& document);

  // Trial `number` before it has run: its fault, and what that is.
  CampaignRecord draw(std::int64_t number) const;
  Step step_of(std::int64_t number) const;
  Fault fault_of(const CampaignRecord& trial) const;
  // The scenario that runs this trial up to its horizon.
  std::string scenario_of(const CampaignRecord& trial) const;

  // Fault-free runs of `train.steps` steps, each on a seed of its own; the last may be shorter.
  std::int64_t clean_runs() const {
    return (clean_steps + run.training.steps - 1) / run.training.steps;
  }
  RunPlan clean_plan(std::int64_t number) const;

  std::vector<std::string> check_names() const;

  RunPlan run;
  std::int64_t trials = 0;
  Step horizon = 0, clean_steps = 0;
  // Pairs of steps that time each check.
  Step cost_steps = 0;
  // One trial in this many is run again on another device.
  std::int64_t repeat_every = 0;

  // A value that is listed twice is drawn twice as often.
  std::vector<std::string> sites, kinds, lifetimes, tensors, layers;
  std::vector<std::int64_t> bits, strides;
  // Of a strided fault; 0 for all that there are.
  std::int64_t count = 0;
  double probability = 0;

 private:
  std::vector<std::string> tensors_at(Site site) const;
  std::vector<std::int64_t> bits_at(Site site) const;
};

}  // namespace ringfault
