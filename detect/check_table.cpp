#include "ringfault/detect/check_table.hpp"

#include <algorithm>

#include "ringfault/core/scenario/default_checks.hpp"

namespace ringfault {
namespace {

struct CheckRow {
  std::string name;
  ReadCheck read;
  Step every = default_interval(name).value_or(1);
};

std::vector<CheckRow>& check_rows() {
  static std::vector<CheckRow> rows{
      {"nonfinite", read_nonfinite_check},
      {"replay", read_replay_check},
      {"fingerprint", read_fingerprint_check},
      {"seal", read_seal_check},
      {"reduce", read_reduce_check},
      {"matmul", read_matmul_check},
      {"norm", read_norm_check},
      {"loss", read_loss_check},
      {"megatron", read_megatron_check},
      {"moments", read_moments_check},
      {"update", read_update_check},
      {"skips", read_skips_check},
      {"rows", read_rows_check},
      {"transfers", read_transfers_check},
      {"dispatch", read_dispatch_check},
      {kCheckpointCheck, read_checkpoint_check},
  };
  return rows;
}

// Where a healthy GPU does not repeat its bits, this sets the default of `tolerance`. Another order
// of the sums moves a segment of the gradient by about 1e-7 of its magnitude.
void allow_for_rounding(const Table& root, const Table& replay) {
  if (root.has("noise") && root.table("noise").boolean("shuffle_sums", false))
    replay.number("tolerance", 1e-5, {0, 1});
}

}  // namespace

std::vector<CheckConfig> read_checks(const Table& root) {
  const bool chosen = root.has("checks");
  const Table checks = root.table("checks");
  std::vector<CheckConfig> configs;
  for (const CheckRow& row : check_rows()) {
    if (!(chosen ? checks.has(row.name) : default_interval(row.name).has_value())) continue;
    const Table settings = checks.table(row.name);
    const Step every = settings.integer("every", row.every, {1});
    if (row.name == "replay") allow_for_rounding(root, settings);
    const CheckRecipe recipe = row.read(settings);
    configs.push_back({row.name, every, recipe.make, recipe.limit});
  }
  return configs;
}

void add_check(const std::string& name, ReadCheck read, Step usual_every) {
  const bool is_word =
      !name.empty() &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
  if (!is_word) throw InputError("a check's name has only a-z, 0-9 and _, unlike \"" + name + "\"");
  if (std::ranges::count(check_rows(), name, &CheckRow::name) > 0 || name == "none" ||
      name == "any" || name == "teardown")
    throw InputError("the name \"" + name + "\" is taken, and cannot be another check's");
  if (usual_every < 1) throw InputError("the check " + name + " must run every 1 or more steps");
  check_rows().push_back({name, std::move(read), usual_every});
}

std::vector<std::string> check_names() {
  std::vector<std::string> names;
  names.reserve(check_rows().size());
  for (const CheckRow& row : check_rows()) names.emplace_back(row.name);
  return names;
}

}  // namespace ringfault
