#include "ringfault/campaign/run_plan.hpp"

#include "ringfault/detect/check_table.hpp"

namespace ringfault {

RunPlan RunPlan::read(Document& document) {
  RunPlan plan = read_parts(document.root());
  plan.operations = OperationsPlan::read(document.root());
  plan.finish_reading(document, {"campaign", "sim", "plan", "slow_gpus"});
  return plan;
}

RunPlan RunPlan::read_parts(const Table& root) {
  TrainingPlan training = TrainingPlan::read(root);
  const std::vector<Fault> faults = read_faults(root, training, &training.notes);
  return {.training = training,
          .network = link::Network::read(root.table("network")),
          .checks = read_checks(root),
          .recovery = RecoveryPlan::read(root),
          .faults = faults,
          .damage_tolerance = root.table("damage").number("tolerance", 0.001, {}),
          .expect = Expect(root, training.cluster)};
}

void RunPlan::finish_reading(Document& document, std::initializer_list<const char*> ignored) {
  const Table root = document.root();
  for (const char* key : ignored) root.ignore(key, training.notes);
  for (const char* key : link::kFabricKeys) root.table("network").ignore(key, training.notes);
  document.refuse_unknown_keys();
  resolved_scenario = document.resolved();
}

}  // namespace ringfault
