#pragma once

#include <nlohmann/json.hpp>

#include "ringfault/campaign/campaign.hpp"
#include "ringfault/results/campaign_file.hpp"

namespace ringfault {

inline nlohmann::ordered_json summarize(const CampaignConfig& config, const CampaignFacts& facts,
                                        const Journal& journal) {
  return summarize(config.outline(), facts, journal);
}

inline nlohmann::ordered_json to_json(const CampaignConfig& config, const CampaignRecord& trial) {
  return to_json(config.outline(), trial);
}

inline void write_results(Hdf5Writer& file, const CampaignConfig& config,
                          const CampaignFacts& facts, const Journal& journal,
                          const nlohmann::ordered_json& summary) {
  write_results(file, config.outline(), facts, journal, summary);
}

// Puts the records of all shards of one campaign into the journal. One that is missing, there twice
// or of another scenario is an InputError.
CampaignFacts merge_shards(const std::vector<std::string>& paths, Journal& journal);

}  // namespace ringfault
