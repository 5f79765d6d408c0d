#include "ringfault/cluster/action_log.hpp"

#include <unistd.h>

#include <algorithm>

#include "ringfault/core/host.hpp"

namespace ringfault::cluster {

ActionLog::ActionLog(const Settings& settings, Mode mode) : scheduler_(settings.scheduler) {
  const auto path = settings.log_path();
  if (mode == Mode::execute) {
    if (!path) {
      throw InputError(
          "the daily limit on nodes needs a log that outlives this process, and no home folder "
          "here does; name a file on shared storage with --log or nodes.log");
    }
    // The process that holds the lock may have several calls to make.
    file_.emplace(*path, JsonLines::Locking::required, 4 * settings.timeout);
  }
  if (path && std::filesystem::exists(*path)) {
    JsonLines::read(*path, [this](const Json& entry) { count(entry); });
  }
}

void ActionLog::record(const Outcome& outcome) {
  const double now = unix_time();
  Json entry{{"time", utc_text(now)}, {"unix_time", now}, {"scheduler", scheduler_}};
  entry.update(outcome.to_json());
  entry["by"] = {{"host", host_name()}, {"uid", getuid()}, {"pid", getpid()}};
  if (file_) file_->append(entry);
  count(entry);
}

void ActionLog::count(const Json& entry) {
  constexpr Duration kDay = std::chrono::days(1);
  const std::string action = entry.at("action"), result = entry.at("result");
  // An entry from a clock that runs ahead counts for longer, which errs on the safe side.
  const double age = unix_time() - entry.at("unix_time").get<double>();
  if (age >= kDay.count() || entry.at("node").is_null()) return;
  const Json& instance = entry.at("instance_id");
  Recent& node = recent_[{entry.at("node"), instance.is_null() ? "" : instance.get<std::string>()}];
  if (action == "cordon" || action == "replace") {
    if (result == "started") ++node.attempts;
    if (entry.at("untouched").get<bool>() && node.attempts > 0) --node.attempts;
    if (action != "replace") return;
    if (result == "started" || result == "done") {
      node.replaced_at = entry.at("time");
      node.certain = result == "done";
    }
    // One that fails without a command never started.
    if (result == "failed" && !entry.at("commands").empty() &&
        !entry.value("may_yet_happen", false))
      node.replaced_at.reset();
  } else if (action == "admit" && result == "done") {
    taken_out_and_admitted_ += node.attempts > 0 ? 1 : 0;
    node = {};
  }
}

std::int64_t ActionLog::nodes_taken_out() const {
  return taken_out_and_admitted_ +
         std::ranges::count_if(recent_, [](const auto& node) { return node.second.attempts > 0; });
}

ActionLog::Recent ActionLog::recent(const NodeState& node) const {
  const auto found = recent_.find({node.name, node.instance_id});
  return found == recent_.end() ? Recent() : found->second;
}

}  // namespace ringfault::cluster
