#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/scenario/table.hpp"

namespace ringfault::cluster {

// Which cluster, and within what limits. Whether to act for real is not among them: no file says
// so.
struct Settings {
  std::string scheduler;
  // The HyperPod cluster's name or ARN, for its API.
  std::string cluster;
  // The log of actions, which also holds the cap's count.
  std::optional<std::filesystem::path> log;
  std::int64_t max_per_day = 3;
  // For each call of a tool.
  Duration timeout{30};

  // From a [nodes] table.
  static Settings read(const Table& table);

  // Calls `fail` with a key and a cause if the values do not fit together.
  void check(bool replacing, FunctionRef<void(const char*, const std::string&)> fail) const;

  // By default in the user's state folder. A pod has none that lasts, so there it is empty.
  std::optional<std::filesystem::path> log_path() const;
};

// An [alarms] table.
struct AlarmConfig {
  std::optional<std::filesystem::path> log, metrics, incidents;
  // For a DcgmSource.
  std::string dcgm;

  static AlarmConfig read(const Table& table);
};

}  // namespace ringfault::cluster
