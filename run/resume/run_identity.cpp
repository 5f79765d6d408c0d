#include "ringfault/run/resume/run_identity.hpp"

#include <fmt/core.h>

#include <set>

#include "ringfault/core/text.hpp"

namespace ringfault {
namespace {

using Settings = std::map<std::string, std::string>;

bool shapes_training(const std::string& table, const std::string& key) {
  if (table == "cluster") return key == "nodes" || key == "gpus_per_node" || key == "all_reduce";
  static const std::set<std::string> free_keys{"path",
                                               "weights",
                                               "steps",
                                               "stop_after",
                                               "checkpoint_dir",
                                               "keep_checkpoints",
                                               "held_out_sequences"};
  static const std::set<std::string> tables{"", "model", "data", "train", "noise"};
  return tables.contains(table) && !free_keys.contains(key);
}

void require_same(Settings then, Settings now, const std::string& name) {
  Settings all = then;
  all.insert(now.begin(), now.end());
  for (const auto& entry : all) {
    const std::string& key = entry.first;
    if (then[key] == now[key]) continue;
    const auto shown = [](const std::string& value) { return value.empty() ? "unset" : value; };
    throw InputError(fmt::format("{}: belongs to another run: {} was {}, and is now {}", name, key,
                                 shown(then[key]), shown(now[key])));
  }
}

}  // namespace

RunIdentity RunIdentity::of(const RunConfig& config) {
  RunIdentity identity{
      {{"the data's fingerprint", hex(config.training.dataset.corpus().fingerprint())}}};
  std::map<std::string, int> rows;
  std::string table;
  bool is_fault = false;
  for (const std::string_view line : split(config.resolved_scenario, '\n')) {
    if (line.starts_with('[')) {
      const std::size_t brackets = line.find_first_not_of('[');
      table = line.substr(brackets, line.size() - 2 * brackets);
      is_fault = table == "faults" || table == "links";
      if (is_fault) table = fmt::format("{}.{}", table, rows[table]++);
    }
    const std::size_t equals = line.find(" = ");
    if (equals == std::string::npos) continue;
    const std::string key(line.substr(0, equals));
    // An empty list of faults stands among the root's keys.
    if (table.empty() && key != "seed") continue;
    if (is_fault ? key == "histogram" : !shapes_training(table, key)) continue;
    (is_fault ? identity.faults
              : identity.training)[table.empty() ? key : fmt::format("{}.{}", table, key)] =
        line.substr(equals + 3);
  }
  return identity;
}

void RunIdentity::require_fits(const RunConfig& config, const std::string& name) const {
  const RunIdentity now = of(config);
  require_same(training, now.training, name);
  if (!config.faults.empty()) require_same(faults, now.faults, name);
}

}  // namespace ringfault
