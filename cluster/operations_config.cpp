#include "ringfault/cluster/operations_config.hpp"

namespace ringfault {

OperationsConfig OperationsConfig::read(const Table& root) {
  OperationsConfig config;
  if (root.has("alarms")) config.alarms = cluster::AlarmConfig::read(root.table("alarms"));
  if (!root.has("nodes")) return config;
  const Table table = root.table("nodes");
  table.forbid("execute", "no scenario can act on real nodes; pass --execute or --drill");
  config.replace = table.choice("action", "cordon", {"cordon", "replace"}) == 1;
  config.nodes.emplace(cluster::Settings::read(table))
      .check(config.replace,
             [&](const char* key, const std::string& cause) { table.fail(key, cause); });
  return config;
}

}  // namespace ringfault
