#include "ringfault/campaign/expect.hpp"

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

// A cleared one counts only if there is no other. Without an alarm there is no check, no step and
// no blame.
Alarm first_alarm(const RunResult& result) {
  if (result.alarms.empty()) return {.check = "none"};
  const auto standing = std::ranges::find_if(
      result.alarms, [](const Alarm& alarm) { return !alarm.finding.cleared; });
  return standing != result.alarms.end() ? *standing : result.alarms.front();
}

}  // namespace

Expect::Expect(const Table& root, ClusterShape cluster) {
  if (!root.has("expect")) return;
  const Table table = root.table("expect");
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
  checks.emplace_back("none");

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
}

std::vector<Expectation> Expect::compare(const RunResult& result) const {
  std::vector<Expectation> expectations;
  expectations.reserve(claims_.size());
  for (const Claim& claim : claims_) {
    expectations.push_back({claim.key, claim.expected, claim.actual(result)});
  }
  return expectations;
}

}  // namespace ringfault
