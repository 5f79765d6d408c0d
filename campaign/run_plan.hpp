#pragma once

#include "ringfault/campaign/expect.hpp"
#include "ringfault/campaign/operations/operations_plan.hpp"
#include "ringfault/core/scenario/document.hpp"

namespace ringfault {

// A scenario, read and checked. Each part has parsed its own table.
struct RunPlan {
  // Throws InputError, also for a key that no part knows.
  static RunPlan read(Document& document);

  // The two halves of that, for a command with a table of its own to read between them. `ignored`
  // are other commands' tables.
  static RunPlan read_parts(const Table& root);
  void finish_reading(Document& document, std::initializer_list<const char*> ignored);

  TrainingPlan training;
  link::Network network;
  std::vector<CheckPlan> checks;
  RecoveryPlan recovery;
  std::vector<Fault> faults;
  double damage_tolerance;
  Expect expect;
  // Only read() fills it in, so no other command can act on it.
  OperationsPlan operations;
  std::string resolved_scenario;
};

}  // namespace ringfault
