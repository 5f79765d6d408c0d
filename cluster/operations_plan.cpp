#include "ringfault/cluster/operations_plan.hpp"

namespace ringfault {

OperationsPlan OperationsPlan::read(const Table& root) {
  OperationsPlan plan;
  if (root.has("alarms")) plan.alarms = cluster::AlarmPlan::read(root.table("alarms"));
  if (!root.has("nodes")) return plan;
  const Table table = root.table("nodes");
  table.forbid("execute", "no scenario can act on real nodes; pass --execute or --drill");
  plan.replace = table.choice("action", "cordon", {"cordon", "replace"}) == 1;
  plan.nodes.emplace(cluster::Settings::read(table))
      .check(plan.replace,
             [&](const char* key, const std::string& cause) { table.fail(key, cause); });
  return plan;
}

}  // namespace ringfault
