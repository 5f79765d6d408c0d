#include "ringfault/campaign/scoring/first_firing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ringfault/core/json_number.hpp"

namespace ringfault {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr std::array kFiringRates{0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6};

OrderedJson interval_of(double hits, std::int64_t trials) {
  const Interval interval = wilson_interval(hits, static_cast<double>(trials));
  return {interval.low, interval.high};
}

// `period` and `sampled` are those of the members that are taken so far. Checks whose intervals
// have a common divisor often run in the same step, so the chances go by inclusion and exclusion.
double chance_of_any(std::span<const Comparison::Member> members, Step period, double sampled) {
  constexpr Step kLongestPeriod = std::int64_t{1} << 31;
  double chance = 0;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (std::max(period, members[i].every) > kLongestPeriod) continue;
    const Step together = std::lcm(period, members[i].every);
    const double both = sampled * members[i].sample;
    chance += both / static_cast<double>(together) -
              chance_of_any(members.subspan(i + 1), together, both);
  }
  return chance;
}

}  // namespace

double chance_to_see(std::span<const Comparison::Member> members, std::int64_t seen_by) {
  std::vector<Comparison::Member> seeing;
  for (const Comparison::Member& member : members) {
    if ((seen_by >> member.check & 1) == 0) continue;
    if (member.every == 1 && member.sample == 1) return 1;
    seeing.push_back(member);
  }
  return chance_of_any(seeing, 1, 1);
}

double steps_before_the_alarm(double rate, double seen, double seen_in_audits) {
  return seen == 1 ? 0 : (1 - seen) / (rate * (seen + seen_in_audits));
}

FirstFiringTally::FirstFiringTally(const Comparison& comparison,
                                   const std::vector<std::string>& sites)
    : comparison_(comparison) {
  for (const std::string& site : sites) by_site_[site];
}

void FirstFiringTally::add(const CampaignRecord& trial) {
  constexpr std::size_t kMostEscapesListed = 100;
  const FirstFiring first = trial.first_firing.value_or(FirstFiring());
  if (!first.is_silent_and_material()) {
    ++(first.finite == 0 ? not_finite_ : immaterial_);
    return;
  }
  for (Counts* counts : {&all_, &by_site_[trial.site]}) {
    ++counts->trials;
    counts->detected += first.detected;
    ++counts->seen_by[first.seen_by];
  }
  if (first.detected != 0 || escapes_.size() == kMostEscapesListed) return;
  escapes_.push_back({{"trial", trial.number},
                      {"site", trial.site},
                      {"tensor", trial.tensor},
                      {"kind", trial.kind},
                      {"shift", first.shift},
                      {"fault", trial.fault}});
}

OrderedJson FirstFiringTally::row_of(const Comparison::Set& set, const Counts& counts) const {
  std::vector<Comparison::Member> audits = set.members;
  std::erase_if(audits,
                [&](const auto& member) { return !comparison_.checks[member.check].audits; });
  double seen = 0, seen_in_audits = 0;
  for (const auto& [seen_by, trials] : counts.seen_by) {
    seen += static_cast<double>(trials) * chance_to_see(set.members, seen_by);
    seen_in_audits += static_cast<double>(trials) * chance_to_see(audits, seen_by);
  }
  const auto trials = static_cast<double>(counts.trials);
  OrderedJson steps = OrderedJson::array();
  for (const double rate : kFiringRates) {
    const double mean = steps_before_the_alarm(rate, seen / trials, seen_in_audits / trials);
    steps.push_back(std::isfinite(mean) ? OrderedJson(mean) : OrderedJson());
  }
  return {{"trials", counts.trials},
          {"share", counts.trials == 0 ? OrderedJson() : OrderedJson(seen / trials)},
          {"interval", interval_of(seen, counts.trials)},
          {"steps_before_alarm", steps}};
}

OrderedJson FirstFiringTally::rows_of(const std::vector<Comparison::Set>& sets,
                                      const std::vector<StepTimeRatio>& costs) const {
  OrderedJson rows = OrderedJson::array();
  for (std::size_t i = 0; i < sets.size(); ++i) {
    OrderedJson& row = rows.emplace_back(OrderedJson{{"name", sets[i].name}});
    row.update(row_of(sets[i], all_));
    for (const auto& [site, counts] : by_site_) row["sites"][site] = row_of(sets[i], counts);
    for (const Comparison::Member& member : sets[i].members) {
      row["members"].push_back({{"check", comparison_.checks[member.check].label},
                                {"every", member.every},
                                {"sample", member.sample}});
    }
    if (costs.empty()) continue;
    row["cost"] = {{"step_time_ratio", costs[i].ratio},
                   {"interval", {costs[i].interval.low, costs[i].interval.high}}};
  }
  return rows;
}

OrderedJson FirstFiringTally::to_json(const ComparedCosts& costs) const {
  const auto counted = [](const Counts& counts) {
    return OrderedJson{
        {"trials", counts.trials},
        {"detected", counts.detected},
        {"interval", interval_of(static_cast<double>(counts.detected), counts.trials)}};
  };
  OrderedJson json = counted(all_);
  json.update({{"not_finite", not_finite_}, {"immaterial", immaterial_}});
  for (const auto& [site, counts] : by_site_) json["sites"][site] = counted(counts);
  std::vector<Comparison::Set> alone;
  alone.reserve(comparison_.checks.size());
  for (std::size_t i = 0; i < comparison_.checks.size(); ++i)
    alone.push_back({comparison_.checks[i].label, {{i}}});
  json.update({{"firing_rates", kFiringRates},
               {"sets", rows_of(comparison_.sets, costs.sets)},
               {"checks", rows_of(alone, costs.checks)},
               {"escapes", escapes_}});
  return json;
}

ComparedCosts costs_in(const nlohmann::json& first_firing) {
  ComparedCosts costs;
  for (const auto& [key, list] : {std::pair{"checks", &costs.checks}, {"sets", &costs.sets}}) {
    for (const nlohmann::json& row : first_firing.at(key)) {
      if (!row.contains("cost")) continue;
      const nlohmann::json& interval = row.at("cost").at("interval");
      list->push_back({row.at("cost").at("step_time_ratio"), {interval.at(0), interval.at(1)}});
    }
  }
  return costs;
}

}  // namespace ringfault
