#pragma once

#include <map>

#include "ringfault/cluster/operations_config.hpp"
#include "ringfault/core/scenario/check_keys.hpp"

namespace ringfault::python {

// What a scenario says to a guard. It passes over the tables that only ringfault's commands read.
struct GuardSettings {
  struct Check {
    std::string name;
    Step every = 1;
    Limit limit;
    // As Table::inline_text gives them, without the limit's.
    std::string keys;
  };

  // `text`, if there is one, is read in place of the file.
  GuardSettings(const std::filesystem::path& path, const std::optional<std::string>& text,
                const std::vector<std::string>& changes);

  std::vector<Check> checks;
  SealSettings seal;
  std::map<std::string, SpikeSettings> spikes;
  UpdateSettings update;

  bool recovers = true, walks_back = true;
  std::int64_t max_retries = 3, retests = 20;
  double risk = 0;
  // The most steps that a rollback gives up to lower its risk.
  Step max_rollback = 10'000;
  // 0 if the machines decide.
  int gpus_per_node = 0;
  OperationsConfig operations;
  bool has_faults = false;

  bool observe = false;
  std::filesystem::path state_dir;
  std::optional<std::filesystem::path> scores;
  double clip_norm = 0;
  Duration timeout{0}, teardown_warning{0}, teardown_timeout{0};

 private:
  void read_checks(const Table& root);
  Limit read_check(const std::string& name, const Table& table);
  void read_guard(const Table& table, const std::filesystem::path& path);
};

}  // namespace ringfault::python
