#include "ringfault/analysis/thresholds.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "ringfault/analysis/check_set.hpp"
#include "ringfault/analysis/threshold_curve.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/statistics.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::analysis {
namespace {

using Json = nlohmann::ordered_json;

Json rate_of(std::int64_t count, std::int64_t among) {
  const Interval interval = wilson_interval(static_cast<double>(count), static_cast<double>(among));
  return {interval.low, interval.high};
}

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

// Up to three digits, so that what is pasted is what was reported. Ratios start at 1.
double rounded_up(double threshold, const StoredCheck& check) {
  const bool is_ratio = check.kind == "statistical" && check.threshold_key == "threshold";
  if (is_ratio) threshold = std::max(threshold, 1.0);
  if (check.threshold_key == "tolerance" && check.kind != "exact")
    threshold = std::clamp(threshold, 1e-12, 1.0);
  if (threshold == 0) return 0;
  const double near = std::stod(fmt::format("{:.2e}", std::min(threshold, 1e300)));
  return near >= threshold ? near
                           : std::stod(fmt::format(
                                 "{:.2e}", near + std::pow(10, std::floor(std::log10(near)) - 2)));
}

class Analysis {
 public:
  Analysis(const ScoredCampaign& campaign, const Budget& budget)
      : campaign_(campaign), budget_(budget), notes_(campaign.caveats) {
    // A job's false alarms grow with its ranks, and the checks that can have any share the budget.
    const auto sharers = std::ranges::count(campaign.checks, "statistical", &StoredCheck::kind);
    const double steps_a_month = std::chrono::days(30) / budget.step_time;
    alarms_per_step_ = budget.alarms_a_month / steps_a_month / (budget.gpus / campaign.ranks) /
                       std::max<double>(1, sharers);
    for (const StoredCheck& check : campaign.checks) {
      ThresholdChoice& choice = choices_.emplace_back(choose_threshold(check, alarms_per_step_));
      choice.threshold = rounded_up(choice.threshold, check);
    }
  }

  Json to_json() {
    Json json{{"alarms_a_month", budget_.alarms_a_month},
              {"gpus", budget_.gpus},
              {"step_seconds", budget_.step_time.count()},
              {"alarms_per_step", alarms_per_step_},
              {"checks", Json::array()}};
    for (std::size_t i = 0; i < choices_.size(); ++i) json["checks"].push_back(json_of_check(i));
    json["set"] = json_of_set(budget_.checks.empty() ? cheapest() : named());
    json["notes"] = notes_;
    return json;
  }

 private:
  Json json_of_check(std::size_t index) {
    constexpr std::array kBases{"guaranteed", "measured", "extrapolated", "unchanged"};
    const StoredCheck& check = campaign_.checks[index];
    const ThresholdChoice& choice = choices_[index];
    Json json{{"check", check.name},
              {"every", check.every},
              {"cost", json_number(check.cost)},
              {"basis", kBases.at(static_cast<std::size_t>(choice.basis))},
              {"beyond_data", choice.beyond_data}};
    json.update(json_of_point(CurvePoint::of(campaign_, index, choice.threshold, kReporting)));
    json["confirmed"] =
        std::ranges::count_if(campaign_.trials[kReporting], [&](const CampaignRecord& trial) {
          return campaign_.confirms(trial, index, choice.threshold);
        });
    for (const CurvePoint& point : curve_of(campaign_, index))
      json["curve"].push_back(json_of_point(point));
    if (choice.basis == ThresholdChoice::Basis::extrapolated) {
      notes_.push_back(
          fmt::format("the threshold of {} is extrapolated: the budget allows {:.2g} alarms in the "
                      "fault-free steps that it was chosen on",
                      check.name, 1 / choice.beyond_data));
    } else if (choice.basis == ThresholdChoice::Basis::unchanged) {
      notes_.push_back(check.name +
                       " has too few different fault-free scores to choose by, and keeps the "
                       "campaign's threshold");
    }
    if (is_noisy(index))
      notes_.push_back(check.name +
                       " raises alarms in fault-free runs at any threshold that it has, and is "
                       "left out of the cheapest set");
    return json;
  }

  // As an exact check is under noise.
  bool is_noisy(std::size_t index) const {
    return choices_[index].basis == ThresholdChoice::Basis::guaranteed &&
           CurvePoint::of(campaign_, index, choices_[index].threshold, kChoosing).false_alarms > 0;
  }

  CheckSet detectors_of(const CampaignRecord& trial) const {
    CheckSet set = 0;
    for (std::size_t i = 0; i < choices_.size(); ++i)
      set |= campaign_.latency(trial, i, choices_[i].threshold) ? CheckSet{1} << i : 0;
    return set;
  }

  CheckSet confirmers_of(const CampaignRecord& trial) const {
    CheckSet set = 0;
    for (std::size_t i = 0; i < choices_.size(); ++i)
      set |= campaign_.confirms(trial, i, choices_[i].threshold) ? CheckSet{1} << i : 0;
    return set;
  }

  CheckSet cheapest() {
    CheckSet usable = 0;
    std::vector<double> costs;
    for (std::size_t i = 0; i < choices_.size(); ++i) {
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
    std::int64_t false_alarms = 0;
    for (std::size_t i = 0; i < choices_.size(); ++i) {
      if ((set >> i & 1U) == 0) continue;
      const StoredCheck& check = campaign_.checks[i];
      json["checks"].push_back(check.name);
      cost += check.cost.value_or(0);
      false_alarms += CurvePoint::of(campaign_, i, choices_[i].threshold, kReporting).false_alarms;
      table += fmt::format("{} = {{ every = {}{}{} }}\n", check.name, check.every,
                           check.kind == "exact" ? ""
                                                 : fmt::format(", {} = {}", check.threshold_key,
                                                               choices_[i].threshold),
                           check.settings);
    }
    json.update(coverage_of(set, {kReporting}));
    json["all_trials"] = coverage_of(set, {kChoosing, kReporting});
    json["all_trials"]["escapes"] = escapes_from(set);
    json.update(
        {{"false_alarms", false_alarms}, {"clean_steps", campaign_.clean_steps[kReporting]}});
    json.update({{"cost", campaign_.checks.front().cost ? Json(cost) : Json()}, {"table", table}});
    return json;
  }

  const ScoredCampaign& campaign_;
  const Budget& budget_;
  double alarms_per_step_;
  std::vector<ThresholdChoice> choices_;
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
