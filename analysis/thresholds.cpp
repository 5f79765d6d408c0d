#include "ringfault/analysis/thresholds.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/analysis/set_coverage.hpp"
#include "ringfault/analysis/threshold_curve.hpp"
#include "ringfault/core/error.hpp"
#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/detect/catalog/guard_defaults.hpp"

namespace ringfault::analysis {
namespace {

using Json = nlohmann::ordered_json;

// Half of them are reported on. A set that catches all of 35 is known to catch 90% of such faults.
constexpr std::int64_t kFewestTrials = 70;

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
        checks_(campaign.checks),
        budget_(budget),
        chosen_(campaign.checks, campaign.ranks, budget),
        coverage_(campaign, chosen_),
        notes_(campaign.caveats) {}

  Json to_json() {
    Json json = chosen_.json_of_budget();
    for (std::size_t i = 0; i < checks_.size(); ++i) json["checks"].push_back(json_of_check(i));
    const bool is_named = !budget_.checks.empty();
    const bool is_enough = is_named || trial_count() >= kFewestTrials;
    json["enough_evidence"] = is_enough;
    if (is_named) {
      json["set"] = json_of_set(named());
    } else {
      json["set"] = json_of_set(is_enough ? cheapest() : defaults());
      add_missing_defaults(json["set"]);
    }
    if (is_enough) note_shortfalls(json.at("set"));
    json["notes"] = notes_;
    return json;
  }

 private:
  std::int64_t trial_count() const {
    return std::ssize(campaign_.trials[kChoosing]) + std::ssize(campaign_.trials[kReporting]);
  }

  void note_shortfalls(const Json& set) {
    if (set.at("blamed_right") < budget_.coverage * set.at("trials").get<double>() - 1e-9) {
      notes_.push_back(fmt::format(
          "the set falls short of {:g}% on the half of the trials that did not choose it",
          100 * budget_.coverage));
    }
    if (campaign_.clean_steps[kReporting] == 0) {
      notes_.emplace_back(
          "no fault-free run is left to count false alarms on; raise campaign.clean_steps");
    }
  }

  Json json_of_check(std::size_t index) {
    const StoredCheck& check = checks_[index];
    Json json = chosen_.json_of_check(index);
    json.update({{"cost", json_number(check.cost)},
                 {"cost_interval", json_of_cost_interval(check, check.cost_interval)}});
    json.update(
        json_of_point(CurvePoint::of(campaign_, index, chosen_.threshold(index), kReporting)));
    const Json alone = coverage_.to_json(CheckSet{1} << index, {kReporting});
    for (const char* key : {"confirmed", "blamed_right"}) json[key] = alone.at(key);
    for (const CurvePoint& point : curve_of(campaign_, index))
      json["curve"].push_back(json_of_point(point));
    chosen_.note_basis(index, "campaign", notes_);
    if (is_noisy(index)) {
      json["basis"] = "noisy";
      notes_.push_back(check.name +
                       " raised alarms in fault-free runs, which its design rules out, so its "
                       "trials do not count");
    }
    return json;
  }

  bool is_noisy(std::size_t index) const { return chosen_.false_alarms(index).noisy; }

  // A check that stops the job must keep to the budget. One that clears its alarms pays for them.
  bool has_bearable_alarms(std::size_t index) const {
    const FalseAlarms& alarms = chosen_.false_alarms(index);
    if (is_noisy(index) || !alarms.is_known()) return false;
    return (alarms.cleared && !budget_.alarms_a_month) || chosen_.is_for_the_budget(index) ||
           chosen_.json_of_alarms({index}).at("false_alarms_a_month") <=
               budget_.alarms_a_month.value_or(1);
  }

  bool is_usable(std::size_t index) const {
    return !is_noisy(index) && std::ranges::count(budget_.unusable, checks_[index].name) == 0;
  }

  // Those of the default checks that the campaign ran just as they are by default, and the guard's.
  CheckSet defaults() {
    notes_.push_back(fmt::format(
        "there is too little evidence to choose checks, so the table is the default one: a choice "
        "needs {} trials that count, and there are {}. Run more trials",
        kFewestTrials, trial_count()));
    CheckSet set = 0;
    for (std::size_t i = 0; i < checks_.size(); ++i) {
      const std::optional<Step> usual = default_interval(checks_[i].name);
      const bool stays =
          usual ? usual == checks_[i].every : guard_default_interval(checks_[i].name).has_value();
      set |= stays && is_usable(i) ? CheckSet{1} << i : 0;
    }
    return set;
  }

  // A campaign's faults are only a sample, so no count of them can show that an exact check or
  // a default one of the guard is needless. Those stay, and the choice is of what to add.
  CheckSet cheapest() {
    CheckSet kept = 0, usable = 0;
    std::vector<double> costs;
    for (std::size_t i = 0; i < checks_.size(); ++i) {
      const bool stays = checks_[i].kind == "exact" || guard_default_interval(checks_[i].name);
      kept |= stays && is_usable(i) ? CheckSet{1} << i : 0;
      usable |= is_usable(i) && has_bearable_alarms(i) ? CheckSet{1} << i : 0;
      costs.push_back(checks_[i].cost.value_or(0) +
                      chosen_.json_of_alarms({i}).at("confirmation_cost").get<double>());
    }
    usable = kept | (usable & ~coverage_.wrong_blamers(kChoosing));
    if (!checks_.front().cost)
      notes_.emplace_back("no costs were measured, so the set with the fewest checks was chosen");
    std::vector<CheckSet> trials = coverage_.right_blamers(kChoosing);
    for (CheckSet& blamers : trials) blamers &= usable;
    const auto found = std::ranges::count_if(trials, [](CheckSet set) { return set != 0; });
    if (static_cast<double>(found) < budget_.coverage * static_cast<double>(trials.size()) - 1e-9) {
      notes_.push_back(fmt::format(
          "all checks together fall short of {:g}%, so the set is the cheapest that does as well",
          100 * budget_.coverage));
    }
    return cheapest_set(trials, costs, budget_.coverage, kept);
  }

  CheckSet named() const {
    CheckSet set = 0;
    for (const std::string& name : budget_.checks) {
      const auto check = std::ranges::find(checks_, name, &StoredCheck::name);
      if (check == checks_.end())
        throw InputError(fmt::format("{}: has no scores of a check '{}'", campaign_.name, name));
      set |= CheckSet{1} << (check - checks_.begin());
    }
    return set;
  }

  void add_missing_defaults(Json& set) {
    std::vector<std::string> added;
    for (const CheckDefinition& check : catalog()) {
      const std::string& name = check.name;
      if (!check.is_default || std::count(set["checks"].begin(), set["checks"].end(), name) > 0)
        continue;
      added.emplace_back(name);
      set["checks"].push_back(name);
      set["table"].get_ref<std::string&>() +=
          fmt::format("{} = {{ every = {} }}\n", name, check.every);
    }
    if (added.empty()) return;
    notes_.push_back(fmt::format(
        "the set's figures leave out {}, which the campaign did not measure as the table has it",
        listed(added)));
  }

  Json json_of_set(CheckSet set) const {
    Json json{{"checks", Json::array()}, {"wanted_coverage", budget_.coverage}};
    std::string table = "[checks]\n";
    double cost = 0;
    Interval costs;
    std::int64_t false_alarms = 0;
    std::vector<std::size_t> members;
    for (std::size_t i = 0; i < checks_.size(); ++i) {
      if ((set >> i & 1U) == 0) continue;
      const StoredCheck& check = checks_[i];
      members.push_back(i);
      json["checks"].push_back(check.name);
      cost += check.cost.value_or(0);
      costs = {costs.low + check.cost_interval.low, costs.high + check.cost_interval.high};
      false_alarms += CurvePoint::of(campaign_, i, chosen_.threshold(i), kReporting).false_alarms;
      table += chosen_.table_line(i);
    }
    json.update(coverage_.to_json(set, {kReporting}));
    json["all_trials"] = coverage_.to_json(set, {kChoosing, kReporting});
    json["all_trials"]["escapes"] = coverage_.escapes_from(set);
    json.update(
        {{"false_alarms", false_alarms}, {"clean_steps", campaign_.clean_steps[kReporting]}});
    json.update(chosen_.json_of_alarms(members));
    json.update({{"cost", checks_.front().cost ? Json(cost) : Json()},
                 {"cost_interval", json_of_cost_interval(checks_.front(), costs)},
                 {"table", table}});
    return json;
  }

  const ScoredCampaign& campaign_;
  const std::vector<StoredCheck>& checks_;
  const Budget& budget_;
  ChosenThresholds chosen_;
  SetCoverage coverage_;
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
  return Analysis(campaign, budget).to_json();
}

}  // namespace ringfault::analysis
