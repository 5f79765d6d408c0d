#include "ringfault/campaign/compared_checks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/detect/catalog/catalog.hpp"

namespace ringfault {
namespace {

constexpr MeasurementSet kAudits{Measurement::recomputed_summary, Measurement::recomputed_sketch};

class SetReader {
 public:
  // `owner` is the table that holds the set's `checks`.
  void add(const std::string& name, const Table& owner, const std::vector<CheckConfig>& checks) {
    Comparison::Set set{name};
    for (const CheckConfig& check : checks) {
      const std::string keys =
          owner.table("checks").table(check.name).inline_text({"every", "sample"});
      set.members.push_back({index_of(check, keys), check.every, check.sample});
    }
    if (all_.checks.size() > Comparison::kMostChecks) {
      owner.fail("checks",
                 fmt::format("a campaign compares at most {} checks with different settings",
                             Comparison::kMostChecks));
    }
    all_.sets.push_back(std::move(set));
  }

  ComparedChecks& all() { return all_; }

 private:
  std::size_t index_of(const CheckConfig& check, const std::string& keys) {
    std::string label = check.name;
    for (std::size_t i = 0; i < keys_.size(); ++i) {
      if (all_.configs[i].front().name != check.name) continue;
      if (keys_[i] == keys) return i;
      if (label == check.name) label += " (" + keys_not_in(keys_[i], keys) + ")";
    }
    keys_.push_back(keys);
    all_.checks.push_back({label, check.needs().has_any_of(kAudits)});
    CheckConfig& always = all_.configs.emplace_back().emplace_back(check);
    always.every = 1;
    always.sample = 1;
    return keys_.size() - 1;
  }

  static std::string keys_not_in(const std::string& first, const std::string& keys) {
    std::vector<std::string_view> others = split(keys, ',');
    const std::vector<std::string_view> known = split(first, ',');
    std::erase_if(others, [&](std::string_view key) { return std::ranges::count(known, key) > 0; });
    return others.empty() ? "by default" : fmt::format("{}", fmt::join(others, ",")).substr(1);
  }

  ComparedChecks all_;
  // By check: its settings as text.
  std::vector<std::string> keys_;
};

}  // namespace

ComparedChecks ComparedChecks::read(const Table& root, const std::vector<CheckConfig>& own) {
  const Table campaign = root.table("campaign");
  SetReader reader;
  reader.add(campaign.text("name", "the scenario's checks"), root, own);
  for (const Table& entry : campaign.tables("compare")) {
    for (const char* key : {"name", "checks"}) {
      if (!entry.has(key)) entry.fail(key, "must be given for each set that is compared");
    }
    std::vector<CheckConfig> checks;
    for (const CheckSettings& settings : read_catalog_checks(entry)) checks.push_back({settings});
    reader.add(entry.text("name", ""), entry, checks);
  }
  return std::move(reader.all());
}

ComparedMonitors::ComparedMonitors(const ComparedChecks& compared, Trainer& trainer, Which which)
    : monitors_(compared.configs.size()) {
  for (std::size_t i = 0; i < monitors_.size(); ++i) {
    const bool has_history = compared.configs[i].front().limit.kind == Limit::Kind::statistical &&
                             !compared.checks[i].audits;
    if (which == Which::all || has_history)
      trainer.taps().attach(monitors_[i].emplace(compared.configs[i], trainer, Flow::go_on));
  }
}

void ComparedMonitors::copy_histories(const ComparedMonitors& origin) {
  for (std::size_t i = 0; i < monitors_.size(); ++i) {
    const std::optional<Monitor>& source = origin.monitors_[i];
    if (std::optional<Monitor>& own = monitors_[i]; own && source) own->copy_histories(*source);
  }
}

std::vector<std::size_t> ComparedMonitors::without_score() const {
  std::vector<std::size_t> checks;
  for (std::size_t i = 0; i < monitors_.size(); ++i) {
    if (const auto& monitor = monitors_[i]; monitor && !monitor->scores().front())
      checks.push_back(i);
  }
  return checks;
}

std::int64_t ComparedMonitors::seen_by(Node faulty) const {
  std::int64_t bits = 0;
  for (std::size_t i = 0; i < monitors_.size(); ++i) {
    if (const auto& monitor = monitors_[i]; monitor && blame_only(monitor->alarms(), faulty))
      bits |= std::int64_t{1} << i;
  }
  return bits;
}

bool blame_only(const std::vector<Alarm>& alarms, Node node) {
  bool blamed = false;
  for (const Alarm& alarm : alarms) {
    if (std::ranges::count(alarm.nodes, node) < std::ssize(alarm.nodes)) return false;
    blamed = blamed || (!alarm.nodes.empty() && !alarm.finding.cleared);
  }
  return blamed;
}

}  // namespace ringfault
