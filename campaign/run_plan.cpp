#include "ringfault/campaign/run_plan.hpp"

#include "ringfault/detect/check_table.hpp"

namespace ringfault {

RunPlan RunPlan::read(Document& document) {
  const Table root = document.root();
  const TrainingPlan training = TrainingPlan::read(root);
  RunPlan plan{.training = training,
               .checks = read_checks(root),
               .recovery = RecoveryPlan::read(root),
               .faults = read_faults(root, training),
               .damage_tolerance = root.table("damage").number("tolerance", 0.001, {}),
               .expect = Expect(root, training.cluster)};
  document.refuse_unknown_keys();
  plan.resolved_scenario = document.resolved();
  return plan;
}

}  // namespace ringfault
