#pragma once

#include "ringfault/cluster/operations_config.hpp"
#include "ringfault/detect/catalog/catalog.hpp"
#include "ringfault/recover/policy/recovery_config.hpp"

namespace ringfault::python {

// What a scenario says to a guard.
struct GuardSettings {
  struct Check : CheckSettings {
    // As Table::inline_text gives them, without `every` and the limit's.
    std::string keys;
  };

  // `text`, if there is one, is read in place of the file.
  GuardSettings(const std::filesystem::path& path, const std::optional<std::string>& text,
                const std::vector<std::string>& changes);

  std::vector<Check> checks;
  // False if the scenario has no [checks].
  bool checks_are_chosen = false;
  // Of `matmul`. Without a sample, the budget decides.
  std::optional<double> sample;
  bool checks_forward = true;
  // The share of a step's time that the sampled checks may take.
  double budget = 0.01;
  // Whether a step is judged before its update, if the scenario says.
  std::optional<bool> waits;
  RecoveryConfig recovery;
  // The most steps that a rollback gives up to lower its risk.
  Step max_rollback = 10'000;
  // 0 if the machines decide.
  int gpus_per_node = 0;
  OperationsConfig operations;
  bool has_faults = false;

  bool observe = false, step_times = false;
  std::filesystem::path state_dir;
  std::optional<std::filesystem::path> scores;
  double clip_norm = 0;
  Duration timeout{0}, teardown_warning{0}, teardown_timeout{0};

 private:
  void read_checks(const Table& root);
  void read_guard(const Table& table, const std::filesystem::path& path);
};

}  // namespace ringfault::python
