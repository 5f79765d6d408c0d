#include "ringfault/detect/catalog/catalog.hpp"

#include <algorithm>
#include <cstring>

#include "ringfault/core/error.hpp"

namespace ringfault {

// Each is defined in its check's file, which a unity build may have read already.
// NOLINTBEGIN(readability-redundant-declaration)
CheckDefinition nonfinite_check(), replay_check(), fingerprint_check(), seal_check(),
    reduce_check(), matmul_check(), norm_check(), loss_check(), megatron_check(), moments_check(),
    update_check(), recompute_check(), attention_check();
// NOLINTEND(readability-redundant-declaration)

namespace {

// Stored results have the checks in this order, so a new one comes last.
std::deque<CheckDefinition>& definitions() {
  static std::deque<CheckDefinition> all{
      nonfinite_check(), replay_check(),    fingerprint_check(), seal_check(),     reduce_check(),
      matmul_check(),    norm_check(),      loss_check(),        megatron_check(), moments_check(),
      update_check(),    recompute_check(), attention_check()};
  return all;
}

}  // namespace

const std::deque<CheckDefinition>& catalog() {
  return definitions();
}

void add_to_catalog(CheckDefinition definition) {
  invariant(definition_of(definition.name).read == nullptr, "each check has a name of its own");
  definitions().push_back(std::move(definition));
}

const CheckDefinition& definition_of(std::string_view check) {
  static const CheckDefinition unknown;
  const auto found = std::ranges::find(catalog(), check, &CheckDefinition::name);
  return found == catalog().end() ? unknown : *found;
}

std::optional<Step> default_interval(std::string_view check) {
  const CheckDefinition& definition = definition_of(check);
  return definition.is_default ? std::optional(definition.every) : std::nullopt;
}

std::vector<std::string> checks_redefined_since(const std::string& release,
                                                std::vector<std::string> checks) {
  std::erase_if(checks, [&](const std::string& check) {
    return strverscmp(definition_of(check).score_changed_in.c_str(), release.c_str()) <= 0;
  });
  return checks;
}

std::vector<CheckSettings> read_catalog_checks(const Table& root) {
  const bool chosen = root.has("checks");
  const Table checks = root.table("checks");
  std::vector<CheckSettings> all;
  for (const CheckDefinition& definition : catalog()) {
    if (!(chosen ? checks.has(definition.name) : definition.is_default)) continue;
    const Table table = checks.table(definition.name);
    all.push_back({.name = definition.name,
                   .every = table.integer("every", definition.every, {1}),
                   .origin = checks.where(definition.name)});
    definition.read(table, all.back());
  }
  return all;
}

}  // namespace ringfault
