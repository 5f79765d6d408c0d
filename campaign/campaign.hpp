#pragma once

#include <functional>
#include <optional>

#include "ringfault/campaign/check_cost.hpp"
#include "ringfault/campaign/trial_workers.hpp"

namespace ringfault {

struct CampaignHooks {
  // On any thread, between any two steps. It may end the campaign by throwing.
  std::function<void()> between_steps = [] {};
  std::function<void(const char* task, std::int64_t done, std::int64_t total)> progress =
      [](auto...) {};
};

// Runs all that the journal lacks. Only the leading process has one, and only its result is whole.
CampaignFacts run_campaign(const CampaignConfig& config, Shard shard, TrialWorkers& workers,
                           Journal* journal, const CampaignHooks& hooks);

}  // namespace ringfault
