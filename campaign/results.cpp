#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "ringfault/campaign/summary.hpp"
#include "ringfault/core/json_input.hpp"
#include "ringfault/core/text.hpp"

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
  if (summary.contains("first_firing")) facts.compared_costs = costs_in(summary.at("first_firing"));
  for (const nlohmann::json& cost : summary.at("cost")) {
    facts.costs.push_back(
        {cost.at("step_time_ratio"), {cost.at("interval").at(0), cost.at("interval").at(1)}});
  }
}

void refuse_another_campaign(const CampaignFile& file, const CampaignFile& first) {
  if (file.version() != first.version()) {
    throw InputError(fmt::format("{}: was written by ringfault {}, but {} by {}", file.name(),
                                 file.version(), first.name(), first.version()));
  }
  if (file.scenario() == first.scenario()) return;
  const std::string ours = file.scenario(), theirs = first.scenario();
  const auto lines = split(ours, '\n'), others = split(theirs, '\n');
  const auto [line, other] = std::ranges::mismatch(lines, others);
  throw InputError(fmt::format("{}: belongs to another scenario: it has '{}' where {} has '{}'",
                               file.name(), line == lines.end() ? "" : trimmed(*line), first.name(),
                               other == others.end() ? "" : trimmed(*other)));
}

class ShardList {
 public:
  void add(const std::string& path, Shard shard) {
    if (paths_.empty()) count_ = shard.count;
    if (shard.count != count_) {
      throw InputError(fmt::format("{}: is {}, but {} is {}", path, part_of(shard.count),
                                   paths_.begin()->second, part_of(count_)));
    }
    if (const auto [known, is_new] = paths_.emplace(shard.index, path); !is_new) {
      throw InputError(fmt::format("{}: is shard {}/{}, and so is {}", path, shard.index, count_,
                                   known->second));
    }
  }

  void refuse_gaps() const {
    constexpr std::int64_t kMostNamed = 20;
    const std::int64_t lacking = count_ - std::ssize(paths_);
    if (lacking == 0) return;
    std::vector<std::string> names;
    for (std::int64_t index = 0; index < count_ && std::ssize(names) < kMostNamed; ++index) {
      if (!paths_.contains(index)) names.push_back(fmt::format("{}/{}", index, count_));
    }
    if (lacking > kMostNamed) names.emplace_back("more");
    throw InputError(fmt::format("--merge lacks {}: {}", counted(lacking, "shard"), listed(names)));
  }

 private:
  static std::string part_of(std::int64_t count) {
    return count == 1 ? "a whole campaign" : fmt::format("one of {} shards", count);
  }

  std::int64_t count_ = 0;
  std::map<std::int64_t, std::string> paths_;
};

}  // namespace

CampaignFacts merge_shards(const std::vector<std::string>& paths, Journal& journal) {
  const CampaignFile first(paths.front());
  CampaignFacts facts;
  ShardList roll;
  for (const std::string& path : paths) {
    const CampaignFile file(path);
    refuse_another_campaign(file, first);
    try {
      const nlohmann::json summary = parse_json(file.summary());
      roll.add(path, {summary.at("shard").at(0), summary.at("shard").at(1)});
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
  roll.refuse_gaps();
  return facts;
}

}  // namespace ringfault
