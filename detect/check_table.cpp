#include "ringfault/detect/check_table.hpp"

#include <array>

namespace ringfault {
namespace {

struct CheckRow {
  const char* name;
  Step every;
  bool usual;
  CheckRecipe (*read)(const Table&);
};

constexpr std::array kChecks{
    CheckRow{"nonfinite", 1, true, read_nonfinite_check},
    CheckRow{"replay", 10, true, read_replay_check},
    CheckRow{"fingerprint", 10, true, read_fingerprint_check},
    CheckRow{"seal", 1, false, read_seal_check},
    CheckRow{"reduce", 1, false, read_reduce_check},
    CheckRow{"matmul", 1, false, read_matmul_check},
    CheckRow{"norm", 1, false, read_norm_check},
    CheckRow{"loss", 1, false, read_loss_check},
    CheckRow{"megatron", 1, false, read_megatron_check},
    CheckRow{"moments", 1, false, read_moments_check},
    CheckRow{"update", 1, false, read_update_check},

};

}  // namespace

std::vector<CheckPlan> read_checks(const Table& root) {
  const bool chosen = root.has("checks");
  const Table checks = root.table("checks");
  std::vector<CheckPlan> plans;
  for (const CheckRow& row : kChecks) {
    if (!(chosen ? checks.has(row.name) : row.usual)) continue;
    const Table settings = checks.table(row.name);
    const Step every = settings.integer("every", row.every, {1});
    const CheckRecipe recipe = row.read(settings);
    plans.push_back({row.name, every, recipe.make, recipe.limit});
  }
  return plans;
}

std::vector<std::string> check_names() {
  std::vector<std::string> names;
  names.reserve(kChecks.size());
  for (const CheckRow& row : kChecks) names.emplace_back(row.name);
  return names;
}

}  // namespace ringfault
