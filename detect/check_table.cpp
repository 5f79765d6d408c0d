#include "ringfault/detect/check_table.hpp"

#include <algorithm>

#include "ringfault/detect/catalog/catalog.hpp"

namespace ringfault {
namespace {

struct CheckRow {
  std::string name;
  ReadCheck read;
  Step every = 1;
};

// The checks that are not in the catalog.
std::vector<CheckRow>& check_rows() {
  static std::vector<CheckRow> rows{
      {"skips", read_skips_check},
      {"rows", read_rows_check},
      {"transfers", read_transfers_check},
      {"dispatch", read_dispatch_check},
      {kCheckpointCheck, read_checkpoint_check},
  };
  return rows;
}

// Where a healthy GPU does not repeat its bits, this sets the default of `tolerance`. Another order
// of the sums gives a distance of about 1e-7 between two sketches of the gradient.
void allow_for_rounding(const Table& root) {
  const bool replays = !root.has("checks") || root.table("checks").has("replay");
  if (replays && root.has("noise") && root.table("noise").boolean("shuffle_sums", false))
    root.table("checks").table("replay").number("tolerance", 1e-5, {0, 1});
}

}  // namespace

std::vector<CheckConfig> read_checks(const Table& root) {
  allow_for_rounding(root);
  std::vector<CheckConfig> configs;
  for (const CheckSettings& settings : read_catalog_checks(root)) configs.push_back({settings});
  for (const CheckRow& row : check_rows()) {
    if (!root.table("checks").has(row.name)) continue;
    const Table table = root.table("checks").table(row.name);
    const Step every = table.integer("every", row.every, {1});
    const CheckRecipe recipe = row.read(table);
    configs.push_back({{row.name, every, recipe.limit}, recipe.make});
  }
  return configs;
}

void add_check(const std::string& name, ReadCheck read, Step usual_every) {
  const bool is_word =
      !name.empty() &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  if (!is_word) throw InputError("a check's name has only a-z, 0-9 and _, unlike \"" + name + "\"");
  if (std::ranges::count(check_names(), name) > 0 || name == "none" || name == "any" ||
      name == "teardown")
    throw InputError("the name \"" + name + "\" is taken, and cannot be another check's");
  if (usual_every < 1) throw InputError("the check " + name + " must run every 1 or more steps");
  check_rows().push_back({name, std::move(read), usual_every});
}

std::vector<std::string> check_names() {
  std::vector<std::string> names;
  for (const CheckDefinition& definition : catalog()) names.push_back(definition.name);
  for (const CheckRow& row : check_rows()) names.emplace_back(row.name);
  return names;
}

}  // namespace ringfault
