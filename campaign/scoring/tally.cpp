#include "ringfault/campaign/scoring/tally.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "ringfault/core/json_number.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/inject/site.hpp"
#include "ringfault/run/damage/damage.hpp"

namespace ringfault {
namespace {

using OrderedJson = nlohmann::ordered_json;

// Of one check, or of all together.
struct Coverage {
  void add(std::span<const CheckRecord> checks) {
    ++trials;
    std::int64_t first = -1;
    for (const CheckRecord& check : checks) {
      if (check.latency >= 0 && (first < 0 || check.latency < first)) first = check.latency;
    }
    if (first >= 0) {
      ++detected;
      ++latencies[first];
    }
    const auto any = [&](const auto& holds) { return std::ranges::any_of(checks, holds); };
    confirmed += any([](const CheckRecord& check) { return check.confirmed_latency >= 0; }) ? 1 : 0;
    if (any([](const CheckRecord& check) { return check.blamed_wrong > 0; })) {
      ++blamed_wrong;
    } else if (any([](const CheckRecord& check) { return check.blamed_right > 0; })) {
      ++blamed_right;
    }
  }

  // The latency of the nth detected trial, in rising order.
  double nth_latency(std::int64_t nth) const {
    auto entry = latencies.begin();
    while ((nth -= entry->second) >= 0) ++entry;
    return static_cast<double>(entry->first);
  }

  OrderedJson to_json(OrderedJson json) const {
    const Interval interval =
        wilson_interval(static_cast<double>(detected), static_cast<double>(trials));
    const Interval sure =
        wilson_interval(static_cast<double>(confirmed), static_cast<double>(trials));
    json.update(
        {{"trials", trials},
         {"detected", detected},
         {"interval", {interval.low, interval.high}},
         {"confirmed", confirmed},
         {"confirmed_interval", {sure.low, sure.high}},
         {"median_latency",
          detected == 0
              ? OrderedJson()
              : OrderedJson((nth_latency((detected - 1) / 2) + nth_latency(detected / 2)) / 2)},
         {"blamed_right", blamed_right},
         {"blamed_wrong", blamed_wrong}});
    return json;
  }

  std::int64_t trials = 0, detected = 0, confirmed = 0, blamed_right = 0, blamed_wrong = 0;
  std::map<std::int64_t, std::int64_t> latencies;
};

class Tally {
 public:
  explicit Tally(const CampaignOutline& outline) : outline_(outline) {}

  void add(const CampaignRecord& trial) {
    constexpr std::size_t kMostEscapesListed = 100;
    ++trials_;
    digest_ += digest_term(trial);
    if (trial.changed == 0) {
      ++unchanged_;
      return;
    }
    ++damage_[trial.damage];
    all_.add(trial.checks);
    if (std::ranges::any_of(trial.checks,
                            [](const CheckRecord& check) { return check.latency >= 0; }))
      ++detected_by_damage_[trial.damage];
    for (std::size_t i = 0; i < trial.checks.size(); ++i) {
      by_site_[{i, trial.site}].add({&trial.checks[i], 1});
      by_damage_[{i, trial.damage}].add({&trial.checks[i], 1});
    }
    if (!trial.harmed()) return;
    harmful_.add(trial.checks);
    if (trial.quiet()) quiet_.add(trial.checks);
    if (trial.quiet() && trial.lifetime == "permanent") quiet_permanent_.add(trial.checks);
    const bool escaped = std::ranges::all_of(
        trial.checks, [](const CheckRecord& check) { return check.confirmed_latency < 0; });
    if (escaped && escapes_.size() < kMostEscapesListed)
      escapes_.push_back(to_json(outline_, trial));
  }

  void write(OrderedJson& json) {
    json.update({{"trials", trials_}, {"digest", hex(digest_)}, {"changed_nothing", unchanged_}});
    for (const std::string& name : damage_names()) json["damage"][name] = damage_[name];
    for (const std::string& name : damage_names())
      json["damage_of_detected"][name] = detected_by_damage_[name];
    json["coverage"] = json["by_damage"] = OrderedJson::array();
    for (std::size_t i = 0; i < outline_.checks.size(); ++i) {
      const std::string& check = outline_.checks[i].name;
      for (const std::string& site : site_names()) {
        if (std::ranges::count(outline_.design.sites, site) > 0)
          json["coverage"].push_back(
              by_site_[{i, site}].to_json({{"check", check}, {"site", site}}));
      }
      for (const std::string& damage : damage_names()) {
        json["by_damage"].push_back(
            by_damage_[{i, damage}].to_json({{"check", check}, {"damage", damage}}));
      }
    }
    for (const auto& [key, coverage] : {std::pair{"any_check", &all_},
                                        {"harmful", &harmful_},
                                        {"quiet", &quiet_},
                                        {"quiet_permanent", &quiet_permanent_}}) {
      json[key] = coverage->to_json(OrderedJson::object());
    }
    json["escapes"] = escapes_;
  }

 private:
  const CampaignOutline& outline_;
  std::int64_t trials_ = 0, unchanged_ = 0;
  std::uint64_t digest_ = 0;
  std::map<std::string, std::int64_t> damage_, detected_by_damage_;
  std::map<std::pair<std::size_t, std::string>, Coverage> by_site_, by_damage_;
  Coverage all_, harmful_, quiet_, quiet_permanent_;
  OrderedJson escapes_ = OrderedJson::array();
};

OrderedJson false_alarms_of(const CampaignOutline& outline, const Journal& journal) {
  std::vector<CheckRecord> totals(outline.checks.size());
  Step steps = 0;
  journal.for_each(Unit::clean_run, [&](CampaignRecord&& run) {
    steps += run.steps;
    for (std::size_t i = 0; i < totals.size(); ++i) {
      totals[i].alarms += run.checks[i].alarms;
      totals[i].blamed_wrong += run.checks[i].blamed_wrong;
    }
  });
  OrderedJson list = OrderedJson::array();
  for (std::size_t i = 0; i < totals.size(); ++i) {
    const Interval rate =
        wilson_interval(static_cast<double>(totals[i].alarms), static_cast<double>(steps));
    list.push_back({{"check", outline.checks[i].name},
                    {"clean_steps", steps},
                    {"alarms", totals[i].alarms},
                    {"interval", {rate.low, rate.high}},
                    {"blamed", totals[i].blamed_wrong}});
  }
  return list;
}

}  // namespace

OrderedJson to_json(const CampaignOutline& outline, const CampaignRecord& trial) {
  OrderedJson json{{"trial", trial.number}};
  const auto add = [&]<class Value>(const char* name, const Value& value) {
    if constexpr (std::is_same_v<Value, double>) {
      json[name] = json_number(value);
    } else {
      json[name] = value;
    }
  };
  CampaignRecord::for_each_field(trial, add);
  if (trial.first_firing) FirstFiring::for_each_field(*trial.first_firing, add);
  for (const char* key : {"number", "steps"}) json.erase(key);
  json["detected"] = OrderedJson::array();
  for (std::size_t i = 0; i < trial.checks.size(); ++i) {
    if (trial.checks[i].alarms == 0) continue;
    OrderedJson& check =
        json["detected"].emplace_back(OrderedJson{{"check", outline.checks[i].name}});
    CampaignRecord::for_each_field_of(
        trial.checks[i], [&](const char* name, std::int64_t value) { check[name] = value; });
  }
  json["device"] = trial.device;
  return json;
}

OrderedJson summarize(const CampaignOutline& outline, const CampaignFacts& facts,
                      const Journal& journal) {
  OrderedJson json{{"device", facts.device},
                   {"exact", facts.exact},
                   {"ranks", outline.design.space.ranks},
                   {"parameters", outline.parameters},
                   {"horizon", outline.design.horizon},
                   {"shard", {facts.shard.index, facts.shard.count}},
                   {"processes", facts.processes ? OrderedJson(*facts.processes) : OrderedJson()},
                   {"trials_per_second", json_number(facts.trials_per_second)},
                   {"checks", OrderedJson::array()},
                   {"cost", OrderedJson::array()}};
  for (std::size_t i = 0; i < outline.checks.size(); ++i) {
    const std::string& name = outline.checks[i].name;
    json["checks"].push_back(outline.checks[i].to_json());
    if (facts.costs.empty()) continue;
    const auto [ratio, interval] = facts.costs[i];
    json["cost"].push_back(
        {{"check", name}, {"step_time_ratio", ratio}, {"interval", {interval.low, interval.high}}});
  }
  Tally tally(outline);
  FirstFiringTally first_firings(outline.comparison, outline.design.sites);
  journal.for_each(Unit::trial, [&](CampaignRecord&& trial) {
    tally.add(trial);
    if (trial.first_firing) first_firings.add(trial);
  });
  if (outline.design.first_firing)
    json["first_firing"] = first_firings.to_json(facts.compared_costs);
  tally.write(json);
  json["false_alarms"] = false_alarms_of(outline, journal);
  json["repeats"] = {{"trials", facts.repeated_trials},
                     {"on_other_hardware", facts.repeated_elsewhere}};
  json["suspected_corruption"] = facts.suspected_corruption;
  json["notes"] = facts.notes;
  return json;
}

void write_results(Hdf5Writer& file, const CampaignOutline& outline, const CampaignFacts& facts,
                   const Journal& journal, const nlohmann::ordered_json& summary) {
  const std::vector<std::string> checks = names_of(outline.checks);
  CampaignFile::label(file, outline.scenario, checks, outline.design.first_firing);
  file.attribute("ringfault_version", RINGFAULT_VERSION);
  file.text("summary", dumped(summary));
  const auto steps = static_cast<int>(outline.design.space.steps);
  RecordWriter baseline(file, kBaseline, checks, steps);
  RecordWriter trials(file, kTrials, checks, static_cast<int>(outline.design.horizon + 1));
  RecordWriter clean(file, kCleanRuns, checks, steps);
  baseline.add(facts.baseline);
  journal.for_each(Unit::trial, [&](CampaignRecord&& record) { trials.add(std::move(record)); });
  journal.for_each(Unit::clean_run, [&](CampaignRecord&& record) { clean.add(std::move(record)); });
  for (RecordWriter* writer : {&baseline, &trials, &clean}) writer->flush();
  file.commit();
}

}  // namespace ringfault
