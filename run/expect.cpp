#include "ringfault/run/expect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ringfault/detect/check_table.hpp"

namespace ringfault {
namespace {

template <class Numbers>
std::string as_set(const Numbers& numbers) {
  return fmt::format("[{}]",
                     fmt::join(std::set<std::int64_t>(numbers.begin(), numbers.end()), ", "));
}

// Without an alarm there is no check, no step and no blame.
Alarm first_alarm(const RunResult& result) {
  return result.alarms.empty() ? Alarm{.check = "none"} : *result.first_alarm();
}

std::string as_name_set(const std::vector<std::string>& names) {
  return fmt::format("[{}]", fmt::join(std::set(names.begin(), names.end()), ", "));
}

bool defect_fired(const RunResult& result) {
  for (std::size_t i = 0; i < result.kept_by_control.size(); ++i) {
    if (!result.kept_by_control[i] && result.tallies[i].firings > 0) return true;
  }
  return false;
}

}  // namespace

Expect::Expect(const Table& root, ClusterShape cluster, const Layout* layout) {
  if (root.has("expect")) read_claims(root.table("expect"), cluster, layout);
  for (const Measure& measure : measures()) {
    for (const bool control : {false, true}) {
      const char* name = control ? "control" : "expect";
      if (root.has(name) && root.table(name).has(measure.name))
        bounds_.push_back({&measure, Bounds::read(root.table(name), measure.name), control});
    }
  }
  if (root.has("control"))
    root.table("control").forbid("alarms",
                                 "cannot be given, since a control run must never raise an alarm");
}

void Expect::read_claims(const Table& table, ClusterShape cluster, const Layout* layout) {
  const auto claim = [&](const char* key, const auto& read, auto actual) {
    if (table.has(key)) claims_.push_back({key, read(key), actual});
  };
  const auto one_of = [&](const std::vector<std::string>& names) {
    return [&table, names](const char* key) { return names[table.choice(key, "", names)]; };
  };
  const auto numbers_below = [&](int end) {
    return [&table, end](const char* key) { return as_set(table.integers(key, {0, end - 1})); };
  };
  const auto step = [&](const char* key) { return std::to_string(table.integer(key, 0, {})); };
  std::vector<std::string> checks = check_names();
  checks.insert(checks.end(), {TeardownConfig::kCheck, "none"});

  claim("detected_by", one_of(checks), [](const RunResult& run) { return first_alarm(run).check; });
  claim("detected_at", step, [](const RunResult& run) {
    return run.alarms.empty() ? "no alarm" : std::to_string(first_alarm(run).step);
  });
  claim("blamed_nodes", numbers_below(cluster.nodes + cluster.spare_nodes),
        [](const RunResult& run) { return as_set(first_alarm(run).nodes); });
  claim("blamed_ranks", numbers_below(cluster.ranks()),
        [](const RunResult& run) { return as_set(first_alarm(run).finding.blame.ranks); });
  claim("resumed_from", step, [](const RunResult& run) {
    return run.recoveries.empty() ? "no rollback"
                                  : std::to_string(run.recoveries.front().resumed_from);
  });
  claim("first_corrupted_step", step, [](const RunResult& run) {
    const auto walk = run.recoveries.empty() ? std::nullopt : run.recoveries.front().walk;
    return walk && walk->first_corrupted ? std::to_string(*walk->first_corrupted) : "none found";
  });
  claim("damage", one_of(damage_names()), [](const RunResult& run) { return name_of(run.damage); });
  claim("hardware", one_of(hardware_names()),
        [](const RunResult& run) { return name_of(run.hardware()); });
  claim("lost_nodes", numbers_below(cluster.nodes + cluster.spare_nodes),
        [](const RunResult& run) { return as_set(run.lost_nodes()); });
  if (layout == nullptr) return;
  std::vector<std::string> tensors;
  tensors.reserve(layout->parameters.size());
  for (const Parameter& parameter : layout->parameters) tensors.push_back(parameter.name);
  claim(
      "tensors", [&](const char* key) { return as_name_set(table.choices(key, {}, tensors)); },
      [](const RunResult& run) { return as_name_set(first_alarm(run).finding.tensors); });
}

std::vector<Expectation> Expect::compare(const RunResult& result) const {
  std::vector<Expectation> expectations;
  expectations.reserve(claims_.size());
  for (const Claim& claim : claims_) {
    expectations.push_back({claim.key, claim.expected, claim.actual(result)});
  }
  for (const Bound& bound : bounds_) {
    if (bound.of_control && !result.control) continue;
    const double value = bound.measure->of(bound.of_control ? *result.control : result);
    expectations.push_back({(bound.of_control ? "control." : "") + std::string(bound.measure->name),
                            bound.bounds.text(),
                            std::isnan(value) ? "none" : fmt::format("{:.9g}", value),
                            bound.bounds.holds(value)});
  }
  if (!result.control) return expectations;
  expectations.push_back({"control.detected_by", "none", first_alarm(*result.control).check});
  if (!result.tallies.empty() && !defect_fired(result))
    expectations.push_back(
        {"control.faults", "a firing of a fault that the control lacks", "none"});
  return expectations;
}

std::vector<Symptom> Expect::symptoms(const RunResult& result) const {
  std::vector<Symptom> symptoms;
  for (const Bound& bound : bounds_) {
    const Measure& measure = *bound.measure;
    if (!symptoms.empty() && symptoms.back().name == measure.name) continue;
    symptoms.push_back({measure.name, measure.of(result)});
    if (result.control) symptoms.back().control = measure.of(*result.control);
  }
  return symptoms;
}

bool Expect::needs_watcher() const {
  return std::ranges::any_of(bounds_,
                             [](const Bound& bound) { return bound.measure->needs_watcher; });
}

}  // namespace ringfault
