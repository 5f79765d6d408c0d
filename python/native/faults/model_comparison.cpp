#include "ringfault/python/native/faults/model_comparison.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/scenario/document.hpp"
#include "ringfault/core/text.hpp"
#include "ringfault/detect/catalog/catalog.hpp"

namespace ringfault::python {
namespace {

// A check's settings in a fixed order, without those that say how often it runs.
std::vector<std::string> settings_of(const Table& owner, const std::string& check) {
  const std::string text = owner.table("checks").table(check).inline_text({"every", "sample"});
  const std::vector<std::string_view> parts = split(text, ',');
  std::vector<std::string> keys(parts.begin(), parts.end());
  std::ranges::sort(keys);
  return keys;
}

Comparison::Check compared(const CheckSettings& check) {
  std::string label = check.name;
  if (check.every != 1) label += fmt::format(" (every = {})", check.every);
  if (check.sample != 1) label += fmt::format(" (sample = {})", check.sample);
  return {label, check.needs().has_any_of(
                     {Measurement::recomputed_summary, Measurement::recomputed_sketch})};
}

}  // namespace

Comparison read_model_comparison(const Table& campaign, const std::vector<CheckOutline>& checks,
                                 const std::string& checks_toml) {
  Document document = Document::parse(checks_toml, "the guard's checks");
  const Table own = document.root();
  const std::vector<CheckSettings> running = read_catalog_checks(own);
  Comparison comparison;
  comparison.sets.push_back({campaign.text("name", "the scenario's checks")});
  for (const CheckOutline& outline : checks) {
    const auto check = std::ranges::find(running, outline.name, &CheckSettings::name);
    invariant(check != running.end(), "the guard's table has each of its checks");
    comparison.sets.front().members.push_back({comparison.checks.size()});
    comparison.checks.push_back(compared(*check));
  }
  for (const Table& entry : campaign.tables("compare")) {
    for (const char* key : {"name", "checks"}) {
      if (!entry.has(key)) entry.fail(key, "must be given for each set that is compared");
    }
    Comparison::Set& set = comparison.sets.emplace_back(Comparison::Set{entry.text("name", "")});
    for (const CheckSettings& check : read_catalog_checks(entry)) {
      // Only a check that runs always has its bare name for a label.
      const auto found =
          std::ranges::find(comparison.checks, check.name, &Comparison::Check::label);
      if (found == comparison.checks.end() ||
          settings_of(entry, check.name) != settings_of(own, check.name)) {
        entry.table("checks").fail(
            check.name,
            "on a PyTorch model, a compared check must also be in [checks], with the same "
            "settings, and there with every = 1 and no sample");
      }
      set.members.push_back(
          {static_cast<std::size_t>(found - comparison.checks.begin()), check.every, check.sample});
    }
  }
  return comparison;
}

ComparedCosts summed_costs(const Comparison& comparison, const std::vector<StepTimeRatio>& costs) {
  if (comparison.checks.empty() || costs.empty()) return {};
  ComparedCosts summed{costs};
  summed.sets.reserve(comparison.sets.size());
  for (const Comparison::Set& set : comparison.sets) {
    StepTimeRatio& total = summed.sets.emplace_back();
    for (const Comparison::Member& member : set.members)
      total = total.plus(
          costs.at(member.check).part(member.sample / static_cast<double>(member.every)));
  }
  return summed;
}

}  // namespace ringfault::python
