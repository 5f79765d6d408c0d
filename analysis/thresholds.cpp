#include "ringfault/analysis/thresholds.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "ringfault/analysis/check_set.hpp"
#include "ringfault/analysis/chosen_thresholds.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::analysis {
namespace {

using Json = nlohmann::ordered_json;

Json json_of_point(const CurvePoint& point) {
  return {{"threshold", json_number(point.threshold)},
          {"false_alarms", point.false_alarms},
          {"clean_steps", point.clean_steps},
          {"false_alarm_interval", rate_of(point.false_alarms, point.clean_steps)},
          {"trials", point.trials},
          {"detected", point.detected},
          {"interval", rate_of(point.detected, point.trials)},
          {"median_latency", json_number(point.median_latency)}};
}

Json json_of_cost_interval(const StoredCheck& check, Interval interval) {
  return check.cost ? Json{interval.low, interval.high} : Json();
}

class Analysis {
 public:
  Analysis(const ScoredCampaign& campaign, const Budget& budget)
      : campaign_(campaign),
        budget_(budget),
        chosen_(campaign.checks, campaign.ranks, budget),
        notes_(campaign.caveats) {}

  Json to_json() {
    Json json = chosen_.json_of_budget();
    for (std::size_t i = 0; i < chosen_.choices.size(); ++i)
      json["checks"].push_back(json_of_check(i));
    json["set"] = json_of_set(budget_.checks.empty() ? cheapest() : named());
    note_shortfalls(json.at("set"));
    json["notes"] = notes_;
    return json;
  }

 private:
  void note_shortfalls(const Json& set) {
    if (set.at("confirmed") < budget_.coverage * set.at("trials").get<double>() - 1e-9) {
      notes_.push_back(fmt::format("the set falls short of {:g}% on the half that is reported",
                                   100 * budget_.coverage));
    }
    if (campaign_.clean_steps[kReporting] == 0) {
      notes_.emplace_back(
          "no fault-free run is left to count false alarms on; raise campaign.clean_steps");
    }
  }

  Json json_of_check(std::size_t index) {
    const StoredCheck& check = campaign_.checks[index];
    const ThresholdChoice& choice = chosen_.choices[index];
    Json json{{"check", check.name},
              {"every", check.every},
              {"cost", json_number(check.cost)},
              {"cost_interval", json_of_cost_interval(check, check.cost_interval)},
              {"basis", name_of(choice.basis)},
              {"beyond_data", choice.beyond_data}};
    json.update(json_of_point(CurvePoint::of(campaign_, index, choice.threshold, kReporting)));
    json["confirmed"] =
        std::ranges::count_if(campaign_.trials[kReporting], [&](const CampaignRecord& trial) {
          return campaign_.confirms(trial, index, choice.threshold);
        });
    for (const CurvePoint& point : curve_of(campaign_, index))
      json["curve"].push_back(json_of_point(point));
    note_basis(check, choice, "campaign", notes_);
    if (is_noisy(index))
      notes_.push_back(check.name +
                       " raises alarms in fault-free runs at any threshold that it has, and is "
                       "left out of the cheapest set");
    return json;
  }

  // As an exact check is under noise.
  bool is_noisy(std::size_t index) const {
    return chosen_.choices[index].basis == ThresholdChoice::Basis::guaranteed &&
           CurvePoint::of(campaign_, index, chosen_.choices[index].threshold, kChoosing)
                   .false_alarms > 0;
  }

  CheckSet detectors_of(const CampaignRecord& trial) const {
    CheckSet set = 0;
    for (std::size_t i = 0; i < chosen_.choices.size(); ++i)
      set |= campaign_.latency(trial, i, chosen_.choices[i].threshold) ? CheckSet{1} << i : 0;
    return set;
  }

  CheckSet confirmers_of(const CampaignRecord& trial) const {
    CheckSet set = 0;
    for (std::size_t i = 0; i < chosen_.choices.size(); ++i)
      set |= campaign_.confirms(trial, i, chosen_.choices[i].threshold) ? CheckSet{1} << i : 0;
    return set;
  }

  CheckSet cheapest() {
    CheckSet usable = 0;
    std::vector<double> costs;
    for (std::size_t i = 0; i < chosen_.choices.size(); ++i) {
      usable |= is_noisy(i) ? 0 : CheckSet{1} << i;
      costs.push_back(campaign_.checks[i].cost.value_or(0));
    }
    if (!campaign_.checks.front().cost)
      notes_.emplace_back("no costs were measured, so the set is the smallest");
    std::vector<CheckSet> trials;
    for (const CampaignRecord& trial : campaign_.trials[kChoosing])
      trials.push_back(confirmers_of(trial) & usable);
    const auto found = std::ranges::count_if(trials, [](CheckSet set) { return set != 0; });
    if (static_cast<double>(found) < budget_.coverage * static_cast<double>(trials.size()) - 1e-9) {
      notes_.push_back(fmt::format(
          "all checks together fall short of {:g}%, so the set is the cheapest that does as well",
          100 * budget_.coverage));
    }
    return cheapest_set(trials, costs, budget_.coverage);
  }

  CheckSet named() const {
    CheckSet set = 0;
    for (const std::string& name : budget_.checks) {
      const auto check = std::ranges::find(campaign_.checks, name, &StoredCheck::name);
      if (check == campaign_.checks.end())
        throw InputError(fmt::format("{}: has no scores of a check '{}'", campaign_.name, name));
      set |= CheckSet{1} << (check - campaign_.checks.begin());
    }
    return set;
  }

  Json coverage_of(CheckSet set, std::initializer_list<Half> halves) const {
    const auto among = [&](bool (*wanted)(const CampaignRecord&)) {
      std::int64_t trials = 0, detected = 0, confirmed = 0;
      for (const Half half : halves) {
        for (const CampaignRecord& trial : campaign_.trials[half]) {
          if (!wanted(trial)) continue;
          ++trials;
          detected += (detectors_of(trial) & set) != 0 ? 1 : 0;
          confirmed += (confirmers_of(trial) & set) != 0 ? 1 : 0;
        }
      }
      return Json{{"trials", trials},
                  {"detected", detected},
                  {"interval", rate_of(detected, trials)},
                  {"confirmed", confirmed},
                  {"confirmed_interval", rate_of(confirmed, trials)}};
    };
    Json json = among([](const CampaignRecord& /*trial*/) { return true; });
    json["quiet"] = among([](const CampaignRecord& trial) { return trial.quiet(); });
    json["quiet_permanent"] = among(
        [](const CampaignRecord& trial) { return trial.quiet() && trial.lifetime == "permanent"; });
    return json;
  }

  Json escapes_from(CheckSet set) const {
    constexpr std::size_t kMostListed = 100;
    std::map<std::int64_t, const CampaignRecord*> by_number;
    for (const std::vector<CampaignRecord>& half : campaign_.trials) {
      for (const CampaignRecord& trial : half) {
        if ((confirmers_of(trial) & set) == 0) by_number[trial.number] = &trial;
      }
    }
    Json list = Json::array();
    for (const auto& [number, trial] : by_number) {
      if (list.size() < kMostListed)
        list.push_back({{"trial", number},
                        {"fault", trial->fault},
                        {"damage", trial->damage},
                        {"loss_ratio", json_number(trial->loss_ratio)}});
    }
    return list;
  }

  Json json_of_set(CheckSet set) const {
    Json json{{"checks", Json::array()}, {"wanted_coverage", budget_.coverage}};
    std::string table = "[checks]\n";
    double cost = 0;
    Interval costs;
    std::int64_t false_alarms = 0;
    for (std::size_t i = 0; i < chosen_.choices.size(); ++i) {
      if ((set >> i & 1U) == 0) continue;
      const StoredCheck& check = campaign_.checks[i];
      json["checks"].push_back(check.name);
      cost += check.cost.value_or(0);
      costs = {costs.low + check.cost_interval.low, costs.high + check.cost_interval.high};
      false_alarms +=
          CurvePoint::of(campaign_, i, chosen_.choices[i].threshold, kReporting).false_alarms;
      table += table_line(check, chosen_.choices[i]);
    }
    json.update(coverage_of(set, {kReporting}));
    json["all_trials"] = coverage_of(set, {kChoosing, kReporting});
    json["all_trials"]["escapes"] = escapes_from(set);
    json.update(
        {{"false_alarms", false_alarms}, {"clean_steps", campaign_.clean_steps[kReporting]}});
    json.update({{"cost", campaign_.checks.front().cost ? Json(cost) : Json()},
                 {"cost_interval", json_of_cost_interval(campaign_.checks.front(), costs)},
                 {"table", table}});
    return json;
  }

  const ScoredCampaign& campaign_;
  const Budget& budget_;
  ChosenThresholds chosen_;
  std::vector<std::string> notes_;
};

}  // namespace

Json analyse_thresholds(const ScoredCampaign& campaign, const Budget& budget) {
  if (campaign.checks.empty() || campaign.checks.size() > kMostChecksInSet) {
    throw InputError(fmt::format("{}: has {}, and from 1 to {} are needed", campaign.name,
                                 counted(std::ssize(campaign.checks), "check"), kMostChecksInSet));
  }
  if (campaign.with_recovery) {
    throw InputError(campaign.name +
                     ": was run with recovery on, where the first alarm hides a fault from the "
                     "other checks; run it with recovery off");
  }
  if (campaign.trials[kChoosing].empty() || campaign.trials[kReporting].empty()) {
    throw InputError(campaign.name +
                     ": has too few trials of that kind to choose on some and report on others; "
                     "run more, or pass --all-trials");
  }
  return Analysis(campaign, budget).to_json();
}

}  // namespace ringfault::analysis
