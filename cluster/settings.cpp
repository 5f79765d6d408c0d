#include "ringfault/cluster/settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "ringfault/cluster/dcgm.hpp"
#include "ringfault/cluster/scheduler.hpp"
#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cluster {
namespace {

// Nothing that aws would take for a flag or for file://.
bool is_cluster_name(std::string_view text) {
  const bool arn = text.starts_with("arn:aws");
  return !text.empty() && text.size() <= 256 && text.front() != '-' &&
         std::ranges::all_of(text, [&](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '-' ||
                  (arn && (letter == ':' || letter == '/'));
         });
}

}  // namespace

Settings Settings::read(const Table& table) {
  if (!table.has("scheduler")) {
    table.fail("scheduler", "is needed: " + listed(scheduler_names(), "or"));
  }
  const std::vector<std::string> names = scheduler_names();
  const Settings defaults;
  return {.scheduler = names[table.choice("scheduler", "", names)],
          .cluster = table.text("cluster", ""),
          .log = table.path("log"),
          .max_per_day = table.integer("max_per_day", defaults.max_per_day, {}),
          .timeout = table.duration("timeout", "30s")};
}

void Settings::check(bool replacing,
                     FunctionRef<void(const char*, const std::string&)> fail) const {
  const SchedulerKind* kind = find_scheduler(scheduler);
  if (kind == nullptr) {
    return fail("scheduler", fmt::format("must be {}{}", listed(scheduler_names(), "or"),
                                         scheduler.empty() ? "" : ", not '" + scheduler + "'"));
  }
  if (replacing && !kind->replaces) {
    fail("scheduler", scheduler + " can cordon a node, but only HyperPod can replace one");
  }
  if (replacing && kind->needs_cluster && cluster.empty()) {
    fail("cluster", "is needed to replace with " + scheduler);
  }
  if (!cluster.empty() && !is_cluster_name(cluster)) {
    fail("cluster", fmt::format("'{}' is neither a HyperPod cluster's name nor its ARN", cluster));
  }
}

std::optional<std::filesystem::path> Settings::log_path() const {
  if (log || environment("KUBERNETES_SERVICE_HOST")) return log;
  if (const auto state = environment("XDG_STATE_HOME")) return *state + "/ringfault/nodes.jsonl";
  if (const auto home = environment("HOME")) return *home + "/.local/state/ringfault/nodes.jsonl";
  return std::nullopt;
}

AlarmConfig AlarmConfig::read(const Table& table) {
  AlarmConfig config{table.path("log"), table.path("metrics"), table.path("incidents")};
  if (table.has("dcgm")) config.dcgm = table.text("dcgm", "");
  if (!is_url(config.dcgm)) config.dcgm = table.path("dcgm").value_or("");
  if (config.metrics && (config.metrics == config.log || config.metrics == config.incidents)) {
    table.fail("metrics", "needs a file of its own");
  }
  if (config.log && config.log == config.incidents)
    table.fail("incidents", "needs a file of its own");
  return config;
}

}  // namespace ringfault::cluster
