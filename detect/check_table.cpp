#include "ringfault/detect/check_table.hpp"

#include <algorithm>

namespace ringfault {
namespace {

struct CheckRow {
  std::string name;
  Step every;
  bool usual;
  ReadCheck read;
};

std::vector<CheckRow>& check_rows() {
  static std::vector<CheckRow> rows{
      {"nonfinite", 1, true, read_nonfinite_check},
      {"replay", 10, true, read_replay_check},
      {"fingerprint", 10, true, read_fingerprint_check},
      {"seal", 1, false, read_seal_check},
      {"reduce", 1, false, read_reduce_check},
      {"matmul", 1, false, read_matmul_check},
      {"norm", 1, false, read_norm_check},
      {"loss", 1, false, read_loss_check},
      {"megatron", 1, false, read_megatron_check},
      {"moments", 1, false, read_moments_check},
      {"update", 1, false, read_update_check},
      {"skips", 1, false, read_skips_check},
      {"rows", 1, false, read_rows_check},
      {"transfers", 1, false, read_transfers_check},
      {"dispatch", 1, false, read_dispatch_check},
      {kCheckpointCheck, 1, false, read_checkpoint_check},
  };
  return rows;
}

}  // namespace

std::vector<CheckPlan> read_checks(const Table& root) {
  const bool chosen = root.has("checks");
  const Table checks = root.table("checks");
  std::vector<CheckPlan> plans;
  for (const CheckRow& row : check_rows()) {
    if (!(chosen ? checks.has(row.name) : row.usual)) continue;
    const Table settings = checks.table(row.name);
    const Step every = settings.integer("every", row.every, {1});
    const CheckRecipe recipe = row.read(settings);
    plans.push_back({row.name, every, recipe.make, recipe.limit});
  }
  return plans;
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
  check_rows().push_back({name, usual_every, false, std::move(read)});
}

std::vector<std::string> check_names() {
  std::vector<std::string> names;
  names.reserve(check_rows().size());
  for (const CheckRow& row : check_rows()) names.emplace_back(row.name);
  return names;
}

}  // namespace ringfault
