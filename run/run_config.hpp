#pragma once

#include "ringfault/cluster/operations_config.hpp"
#include "ringfault/core/scenario/document.hpp"
#include "ringfault/core/scenario/readers.hpp"
#include "ringfault/run/expect.hpp"
#include "ringfault/run/failure_report.hpp"

namespace ringfault {

// A scenario, read and checked. Each part has parsed its own table.
struct RunConfig {
  // Throws InputError, also for a key that no part knows.
  static RunConfig read(Document& document);

  // The two halves of that, for a command with a table of its own to read between them. `ignored`
  // are other commands' tables.
  static RunConfig read_parts(const Table& root);
  void finish_reading(Document& document, Reader reader);

  // The same without the defect. It stores nothing, and acts on no node.
  RunConfig control() const;

  TrainingConfig training;
  link::Network network;
  std::vector<CheckConfig> checks;
  RecoveryConfig recovery;
  std::vector<Fault> faults;
  double damage_tolerance;
  Expect expect;
  // Only read() fills it in, so no other command can act on it.
  OperationsConfig operations;
  std::string resolved_scenario;
  // With a [teardown] table, or a fault there.
  std::optional<TeardownConfig> teardown;
  // With a [control] table: the entries of [[faults]] that the control keeps.
  std::optional<std::vector<std::int64_t>> control_keeps;
  std::optional<FailureReport> report;
  // Whether the run ends before its job does, as with `train.stop_after` or in a campaign's trial.
  bool is_cut_short = false;
};

}  // namespace ringfault
