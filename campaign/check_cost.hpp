#pragma once

#include "ringfault/campaign/campaign_config.hpp"
#include "ringfault/campaign/scoring/tally.hpp"

namespace ringfault {

// Sets the costs in `facts`. Two trainers run the same steps, one with the checks in question and
// one with none, and a cost is the median ratio of their times. It is then spread over a check's
// `every`. `progress` gets the number of measurements that are done, and the number of all.
void measure_costs(const CampaignConfig& config, const Backend& backend, CampaignFacts& facts,
                   FunctionRef<void()> between_steps,
                   FunctionRef<void(std::int64_t, std::int64_t)> progress);

}  // namespace ringfault
