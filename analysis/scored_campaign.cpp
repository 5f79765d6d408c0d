#include "ringfault/analysis/scored_campaign.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/core/json_input.hpp"
#include "ringfault/core/random.hpp"
#include "ringfault/core/scenario/document.hpp"
#include "ringfault/detect/catalog/catalog.hpp"

namespace ringfault::analysis {

ScoredCampaign::ScoredCampaign(const CampaignFile& file, bool only_harmful) : name(file.name()) {
  try {
    const nlohmann::json summary = parse_json(file.summary());
    ranks = summary.at("ranks");
    caveats = summary.at("notes");
    for (const nlohmann::json& finding : summary.at("suspected_corruption"))
      caveats.push_back("real corruption is suspected: " + finding.get<std::string>());
    for (std::size_t i = 0; i < file.checks().size(); ++i) {
      checks.push_back({CheckOutline::of(summary.at("checks").at(i))});
      if (summary.at("cost").empty()) continue;
      const nlohmann::json& cost = summary.at("cost").at(i);
      const auto added = [](double ratio) { return std::max(0.0, ratio - 1); };
      checks.back().cost = added(cost.at("step_time_ratio"));
      checks.back().cost_interval = {added(cost.at("interval").at(0)),
                                     added(cost.at("interval").at(1))};
    }
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{}: its summary is damaged: {}", name, error.what()));
  }
  Document scenario = Document::parse(file.scenario(), name);
  with_recovery = scenario.root().table("recovery").boolean("enabled", false);
  if (scenario.root().table("cluster").integer("nodes", ranks, {}) < 3)
    caveats.emplace_back("with fewer than three nodes most alarms blame nobody, and do not count");
  for (StoredCheck& check : checks) {
    const Table settings = scenario.root().table("checks").table(check.name);
    std::vector<std::string> left_out{"every", check.threshold_key};
    // So that the default table is printed as the docs have it.
    if (definition_of(check.name).is_default && settings.text("third_opinion", "none") == "none")
      left_out.emplace_back("third_opinion");
    check.settings = settings.inline_text(left_out);
  }
  file.for_each(kBaseline, [&](CampaignRecord&& record) { baseline = std::move(record); });
  file.for_each(kTrials, [&](CampaignRecord&& trial) {
    if (trial.step + trial.steps - 1 > baseline.steps)
      throw InputError(
          fmt::format("{}: trial {} runs past the fault-free run", name, trial.number));
    // Not by parity, since a shard may have only even numbers.
    const std::int64_t half = RandomStream(0, Purpose::sampling).below(2, {.index = trial.number});
    // One step is too short to show harm.
    const bool matters =
        trial.first_firing ? trial.first_firing->is_silent_and_material() : trial.harmed();
    if (trial.changed > 0 && (matters || !only_harmful))
      trials.at(half).push_back(std::move(trial));
  });
  std::int64_t runs = 0;
  file.for_each(kCleanRuns, [&](CampaignRecord&& run) {
    const std::int64_t half = runs++ % 2;
    clean_steps.at(half) += run.steps;
    for (std::size_t i = 0; i < checks.size(); ++i) {
      checks[i].blamed_a_healthy_node |= run.checks[i].blamed_wrong > 0;
      std::ranges::copy_if(run.checks[i].scores,
                           std::back_inserter(checks[i].clean_scores.at(half)),
                           [](double score) { return !std::isnan(score); });
    }
  });
  for (StoredCheck& check : checks) {
    for (std::vector<double>& scores : check.clean_scores) std::ranges::sort(scores);
  }
}

std::optional<Step> ScoredCampaign::latency(const CampaignRecord& trial, std::size_t check,
                                            double threshold) const {
  const std::vector<double>& scores = trial.checks[check].scores;
  for (Step since = 0; since < trial.steps; ++since) {
    if (scores[since] > threshold &&
        !(baseline.checks[check].scores[trial.step - 1 + since] > threshold))
      return since;
  }
  return std::nullopt;
}

bool ScoredCampaign::confirms(const CampaignRecord& trial, std::size_t check,
                              double threshold) const {
  if (checks[check].kind != "statistical" || checks[check].threshold_key == "tolerance")
    return latency(trial, check, threshold).has_value();
  const CheckRecord& record = trial.checks[check];
  return record.confirmed_latency >= 0 && record.confirmed_latency < trial.steps &&
         record.scores[record.confirmed_latency] > threshold;
}

}  // namespace ringfault::analysis
