#pragma once

#include <nlohmann/json.hpp>

#include "ringfault/campaign/campaign.hpp"
#include "ringfault/results/campaign_file.hpp"

namespace ringfault {

inline nlohmann::ordered_json summarize(const CampaignPlan& plan, const CampaignFacts& facts,
                                        const Journal& journal) {
  return summarize(plan.outline(), facts, journal);
}

inline nlohmann::ordered_json to_json(const CampaignPlan& plan, const CampaignRecord& trial) {
  return to_json(plan.outline(), trial);
}

inline void write_results(Hdf5Writer& file, const CampaignPlan& plan, const CampaignFacts& facts,
                          const Journal& journal, const nlohmann::ordered_json& summary) {
  write_results(file, plan.outline(), facts, journal, summary);
}

// Puts the records of all shards of one campaign into the journal. One that is missing, there twice
// or of another scenario is an InputError.
CampaignFacts merge_shards(const std::vector<std::string>& paths, Journal& journal);

}  // namespace ringfault
