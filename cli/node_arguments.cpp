#include "ringfault/cli/node_arguments.hpp"

#include <fmt/core.h>

#include "ringfault/cluster/dcgm.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cli {
namespace {

// What the alarms say of a node or a GPU: the newest about it, and where that GPU was.
void add_alarms(cluster::Target& target, const std::string& uuid, const std::string& path) {
  cluster::JsonLines::read(path, [&](const cluster::Json& alarm) {
    for (const cluster::Json& gpu : alarm.at("gpus")) {
      if (uuid.empty() ? gpu.at("node") != target.label : gpu.at("gpu_uuid") != uuid) continue;
      if (!gpu.at("node").is_null()) target.names.push_back(gpu["node"]);
      target.evidence["alarm"] = alarm;
    }
  });
}

}  // namespace

void add_node_flags(Arguments& arguments, cluster::Action action) {
  arguments.add_option("scheduler", "NAME",
                       ("required: " + listed(cluster::scheduler_names(), "or")).c_str());
  if (action != cluster::Action::status) {
    arguments.add_switch("execute", "make the changes, and do not only print them");
    arguments.add_option("reason", "TEXT",
                         "give this reason to the scheduler, and record it in the log");
  }
  arguments.add_repeated(
      "alarms", "FILE",
      "take the evidence, and the node of each GPU, from a job's alarm log; may be repeated");
  arguments.add_repeated("dcgm", "SOURCE",
                         "take the same from dcgm-exporter's file, folder or URL; may be repeated");
  arguments.add_option(
      "log", "FILE",
      "keep the log of actions in this file (default: ~/.local/state/ringfault/nodes.jsonl)");
  arguments.add_option("max-per-day", "N",
                       "allow at most N nodes to be taken out in 24 hours (default: 3)");
  arguments.add_option("timeout", "TIME",
                       "give each call of kubectl, scontrol or aws this long (default: 30s)");
}

cluster::Fleet fleet_of(const Arguments& arguments, cluster::Action action) {
  cluster::Settings settings{.scheduler = lowercase(arguments.text("scheduler").value_or("")),
                             .cluster = arguments.text("cluster").value_or(""),
                             .log = arguments.text("log")};
  settings.max_per_day =
      arguments.whole_number("max-per-day", {0, 1e6}).value_or(settings.max_per_day);
  settings.timeout = arguments.duration("timeout").value_or(settings.timeout);
  settings.check(action == cluster::Action::replace,
                 [&](const char* key, const std::string& cause) {
                   arguments.fail(fmt::format("--{} {}", key, cause));
                 });
  return {settings, arguments.has("execute") ? cluster::Mode::execute : cluster::Mode::dry_run};
}

std::vector<cluster::Target> targets_of(const Arguments& arguments,
                                        const cluster::Settings& settings) {
  constexpr std::size_t kLongestReason = 500;
  const std::string reason = arguments.text("reason").value_or("at an operator's request");
  if (reason.size() > kLongestReason) {
    arguments.fail(fmt::format("--reason may have at most {} bytes", kLongestReason));
  }
  cluster::DcgmMetrics metrics;
  for (const std::string& source : arguments.texts("dcgm")) metrics.add(source, settings.timeout);

  std::vector<cluster::Target> targets;
  for (const std::string& word : arguments.operands()) {
    if (!cluster::is_node_name(word)) {
      arguments.fail(fmt::format(
          "'{}' is neither one node's name nor a GPU's UUID; name each node by itself", word));
    }
    const std::string found = cluster::gpu_uuid_in(word);
    const std::string uuid = found.size() == word.size() ? found : "";
    cluster::Target& target = targets.emplace_back(
        cluster::Target{.label = word,
                        .names = uuid.empty() ? std::vector{word} : metrics.hosts_of(uuid),
                        .doubt = "no --dcgm or --alarms says which node has this GPU",
                        .reason = reason});
    if (!uuid.empty()) target.evidence = {{"gpu_uuid", uuid}, {"dcgm", metrics.readings_of(uuid)}};
    for (const std::string& path : arguments.texts("alarms")) add_alarms(target, uuid, path);
  }
  return targets;
}

}  // namespace ringfault::cli
