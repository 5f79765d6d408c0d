#include "ringfault/run/run_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/detect/check_table.hpp"
#include "ringfault/run/symptoms/watcher.hpp"

namespace ringfault {
namespace {

void read_test_tables(const Table& root, RunPlan& plan) {
  const auto is_in_teardown = [](const Fault& fault) {
    return fault.target.site == Site::teardown;
  };
  if (root.has("teardown") || std::ranges::any_of(plan.faults, is_in_teardown))
    plan.teardown = TeardownPlan::read(root.table("teardown"));
  if (root.has("control")) {
    const Table control = root.table("control");
    if (plan.faults.empty()) control.forbid("keep", "the scenario has no fault");
    plan.control_keeps =
        control.integers("keep", {0, plan.faults.empty() ? 0 : plan.faults.back().entry});
    if (!plan.faults.empty() && plan.control().faults.size() == plan.faults.size())
      control.fail("keep", "names every fault, so the control would be the same run");
  }
  if (plan.report && plan.report->real && !std::ranges::all_of(plan.faults, is_in_teardown))
    root.table("report").fail("ran_on", "a failure that is injected runs on a model");
  const TrainingPlan& training = plan.training;
  const std::int64_t bytes = 4 * training.layout.parameter_count * training.cluster.ranks();
  if (plan.expect.needs_watcher() && bytes > Watcher::kMostBytes) {
    root.fail(
        "expect",
        fmt::format("its measures bring all ranks' weights to the host: {}, past the limit of {}",
                    format_size(static_cast<double>(bytes)), format_size(Watcher::kMostBytes)));
  }
}

void note_short_retention(RunPlan& plan) {
  const CheckpointPlan& checkpoints = plan.training.checkpoints;
  const Step span = checkpoints.keep * checkpoints.every;
  if (!plan.recovery.enabled || plan.recovery.window != RecoveryPlan::Window::ledger ||
      plan.checks.empty() || span >= plan.training.last_step)
    return;
  const Step every = std::ranges::max(plan.checks, {}, &CheckPlan::every).every;
  if (const auto warning = warn_of_short_retention(span, every, plan.recovery.risk))
    plan.training.notes.push_back("train.keep_checkpoints: " + *warning);
}

}  // namespace

RunPlan RunPlan::read(Document& document) {
  RunPlan plan = read_parts(document.root());
  plan.operations = OperationsPlan::read(document.root());
  read_test_tables(document.root(), plan);
  note_short_retention(plan);
  plan.finish_reading(document, {"campaign", "sim", "plan", "slow_gpus"});
  return plan;
}

RunPlan RunPlan::read_parts(const Table& root) {
  TrainingPlan training = TrainingPlan::read(root);
  const std::vector<Fault> faults = read_faults(root, training, &training.notes);
  return {.training = training,
          .network = link::Network::read(root.table("network")),
          .checks = read_checks(root),
          .recovery = RecoveryPlan::read(root),
          .faults = faults,
          .damage_tolerance = root.table("damage").number("tolerance", 0.001, {}),
          .expect = Expect(root, training.cluster, &training.layout),
          .report = FailureReport::read(root),
          .is_cut_short = root.table("train").has("stop_after")};
}

RunPlan RunPlan::control() const {
  RunPlan plan = *this;
  const std::vector<std::int64_t> kept = control_keeps.value_or(std::vector<std::int64_t>());
  std::erase_if(plan.faults,
                [&](const Fault& fault) { return std::ranges::count(kept, fault.entry) == 0; });
  plan.training.checkpoints.folder.reset();
  plan.recovery.no_spare = RecoveryPlan::NoSpare::stop;
  return plan;
}

void RunPlan::finish_reading(Document& document, std::initializer_list<const char*> ignored) {
  const Table root = document.root();
  for (const char* key : ignored) root.ignore(key, training.notes);
  root.ignore("guard", training.notes);
  for (const char* key : link::kFabricKeys) root.table("network").ignore(key, training.notes);
  document.refuse_unknown_keys();
  resolved_scenario = document.resolved();
}

}  // namespace ringfault
