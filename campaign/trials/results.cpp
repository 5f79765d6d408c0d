#include <fmt/core.h>

#include <set>

#include "ringfault/campaign/trials/summary.hpp"

namespace ringfault {
namespace {

// Takes over what a shard's summary says of how it ran.
void add_shard(const nlohmann::json& summary, CampaignFacts& facts) {
  facts.device = summary.at("device");
  facts.exact = facts.exact && summary.at("exact");
  if (summary.at("trials_per_second").is_number()) {
    facts.trials_per_second =
        facts.trials_per_second.value_or(0) + summary.at("trials_per_second").get<double>();
  }
  facts.repeated_trials += summary.at("repeats").at("trials").get<std::int64_t>();
  facts.repeated_elsewhere += summary.at("repeats").at("on_other_hardware").get<std::int64_t>();
  for (const nlohmann::json& finding : summary.at("suspected_corruption"))
    facts.suspected_corruption.push_back(finding);
  if (summary.at("shard").at(0) != 0) return;
  facts.notes = summary.at("notes");
  std::erase(facts.notes, kOneShard);
  for (const nlohmann::json& cost : summary.at("cost")) {
    facts.costs.push_back(
        {cost.at("step_time_ratio"), {cost.at("interval").at(0), cost.at("interval").at(1)}});
  }
}

}  // namespace

CampaignFacts merge_shards(const std::vector<std::string>& paths, Journal& journal) {
  const CampaignFile first(paths.front());
  CampaignFacts facts;
  std::set<std::int64_t> seen;
  for (const std::string& path : paths) {
    const CampaignFile file(path);
    if (file.scenario() != first.scenario() || file.version() != first.version())
      throw InputError(
          fmt::format("{}: has another scenario or version than {}", path, paths.front()));
    try {
      const nlohmann::json summary = nlohmann::json::parse(file.summary());
      const Shard shard{summary.at("shard").at(0), summary.at("shard").at(1)};
      if (shard.count != std::ssize(paths) || !seen.insert(shard.index).second) {
        throw InputError(fmt::format("{}: is shard {}/{}, and a merge needs each of the {} once",
                                     path, shard.index, shard.count, shard.count));
      }
      add_shard(summary, facts);
    } catch (const nlohmann::json::exception& error) {
      throw InputError(fmt::format("{}: its summary is damaged: {}", path, error.what()));
    }
    file.for_each(kBaseline, [&](CampaignRecord&& baseline) {
      if (facts.baseline.steps == 0) facts.baseline = baseline;
      if (baseline.fingerprint == facts.baseline.fingerprint) return;
      facts.suspected_corruption.push_back(
          fmt::format("the fault-free run differs between {} and {}, unless their files do",
                      facts.baseline.device, baseline.device));
    });
    file.for_each(kTrials, [&](CampaignRecord&& record) { journal.add(Unit::trial, record); });
    file.for_each(kCleanRuns,
                  [&](CampaignRecord&& record) { journal.add(Unit::clean_run, record); });
  }
  return facts;
}

}  // namespace ringfault
