#include "ringfault/campaign/run_plan.hpp"

#include "ringfault/detect/check_table.hpp"

namespace ringfault {

RunPlan RunPlan::read(Document& document) {
  const Table root = document.root();
  TrainingPlan training = TrainingPlan::read(root);
  const std::vector<Fault> faults = read_faults(root, training, &training.notes);
  RunPlan plan{.training = training,
               .checks = read_checks(root),
               .recovery = RecoveryPlan::read(root),
               .faults = faults,
               .damage_tolerance = root.table("damage").number("tolerance", 0.001, {}),
               .expect = Expect(root, training.cluster)};
  // These are `sim`'s.
  for (const char* key : {"sim", "slow_gpus"}) root.ignore(key);
  for (const char* key : link::kFabricKeys) root.table("network").ignore(key);
  document.refuse_unknown_keys();
  plan.resolved_scenario = document.resolved();
  return plan;
}

}  // namespace ringfault
