#include "ringfault/analysis/set_coverage.hpp"

#include <algorithm>

#include "ringfault/core/json_number.hpp"

namespace ringfault::analysis {

SetCoverage::SetCoverage(const ScoredCampaign& campaign, const ChosenThresholds& chosen) {
  for (const Half half : {kChoosing, kReporting}) {
    for (const CampaignRecord& record : campaign.trials.at(half)) {
      Trial& trial = trials_.emplace_back(Trial{&record, half});
      for (std::size_t i = 0; i < campaign.checks.size(); ++i) {
        const CheckSet check = CheckSet{1} << i;
        trial.detected |= campaign.latency(record, i, chosen.threshold(i)) ? check : 0;
        trial.confirmed |= campaign.confirms(record, i, chosen.threshold(i)) ? check : 0;
        trial.right |= campaign.blames_right(record, i, chosen.threshold(i)) ? check : 0;
        trial.wrong |= record.checks[i].blamed_wrong > 0 ? check : 0;
      }
    }
  }
  std::ranges::sort(trials_, {}, [](const Trial& trial) { return trial.record->number; });
}

std::vector<CheckSet> SetCoverage::right_blamers(Half half) const {
  std::vector<CheckSet> sets;
  for (const Trial& trial : trials_) {
    if (trial.half == half) sets.push_back(trial.right);
  }
  return sets;
}

CheckSet SetCoverage::wrong_blamers(Half half) const {
  CheckSet set = 0;
  for (const Trial& trial : trials_) set |= trial.half == half ? trial.wrong : 0;
  return set;
}

nlohmann::ordered_json SetCoverage::to_json(CheckSet set,
                                            std::initializer_list<Half> halves) const {
  const auto among = [&](bool (*wanted)(const CampaignRecord&)) {
    std::int64_t trials = 0, detected = 0, confirmed = 0, right = 0;
    for (const Trial& trial : trials_) {
      if (std::ranges::count(halves, trial.half) == 0 || !wanted(*trial.record)) continue;
      ++trials;
      detected += (trial.detected & set) != 0 ? 1 : 0;
      confirmed += (trial.confirmed & set) != 0 ? 1 : 0;
      right += (trial.right & set) != 0 && (trial.wrong & set) == 0 ? 1 : 0;
    }
    return nlohmann::ordered_json{{"trials", trials},
                                  {"detected", detected},
                                  {"interval", rate_of(detected, trials)},
                                  {"confirmed", confirmed},
                                  {"confirmed_interval", rate_of(confirmed, trials)},
                                  {"blamed_right", right},
                                  {"blamed_right_interval", rate_of(right, trials)}};
  };
  nlohmann::ordered_json json = among([](const CampaignRecord& /*trial*/) { return true; });
  json["quiet"] = among([](const CampaignRecord& trial) { return trial.quiet(); });
  json["quiet_permanent"] = among(
      [](const CampaignRecord& trial) { return trial.quiet() && trial.lifetime == "permanent"; });
  return json;
}

nlohmann::ordered_json SetCoverage::escapes_from(CheckSet set) const {
  constexpr std::size_t kMostListed = 100;
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const Trial& trial : trials_) {
    if ((trial.confirmed & set) != 0 || list.size() == kMostListed) continue;
    list.push_back({{"trial", trial.record->number},
                    {"fault", trial.record->fault},
                    {"damage", trial.record->damage},
                    {"loss_ratio", json_number(trial.record->loss_ratio)}});
  }
  return list;
}

}  // namespace ringfault::analysis
