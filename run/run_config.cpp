#include "ringfault/run/run_config.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ringfault/detect/check_table.hpp"
#include "ringfault/run/symptoms/watcher.hpp"

namespace ringfault {
namespace {

void read_test_tables(const Table& root, RunConfig& config) {
  const auto is_in_teardown = [](const Fault& fault) {
    return fault.target.site == Site::teardown;
  };
  if (root.has("teardown") || std::ranges::any_of(config.faults, is_in_teardown))
    config.teardown = TeardownConfig::read(root.table("teardown"));
  if (root.has("control")) {
    const Table control = root.table("control");
    if (config.faults.empty()) control.forbid("keep", "the scenario has no fault");
    config.control_keeps =
        control.integers("keep", {0, config.faults.empty() ? 0 : config.faults.back().entry});
    if (!config.faults.empty() && config.control().faults.size() == config.faults.size())
      control.fail("keep", "names every fault, so the control would be the same run");
  }
  if (config.report && config.report->real && !std::ranges::all_of(config.faults, is_in_teardown))
    root.table("report").fail("ran_on",
                              "must be \"model\", since this scenario injects its failure");
  const TrainingConfig& training = config.training;
  const std::int64_t bytes = 4 * training.layout.parameter_count * training.cluster.ranks();
  if (config.expect.needs_watcher() && bytes > Watcher::kMostBytes) {
    root.fail(
        "expect",
        fmt::format("its measures bring all ranks' weights to the host: {}, past the limit of {}",
                    format_size(static_cast<double>(bytes)), format_size(Watcher::kMostBytes)));
  }
}

void note_short_retention(RunConfig& config) {
  const CheckpointConfig& checkpoints = config.training.checkpoints;
  const Step span = checkpoints.keep * checkpoints.every;
  if (!config.recovery.enabled || config.recovery.window != RecoveryConfig::Window::ledger ||
      config.checks.empty() || span >= config.training.last_step)
    return;
  const Step every = std::ranges::max(config.checks, {}, &CheckConfig::every).every;
  if (const auto warning = warn_of_short_retention(span, every, config.recovery.risk))
    config.training.notes.push_back("train.keep_checkpoints: " + *warning);
}

}  // namespace

RunConfig RunConfig::read(Document& document) {
  RunConfig config = read_parts(document.root());
  config.operations = OperationsConfig::read(document.root());
  read_test_tables(document.root(), config);
  if (config.recovery.no_spare == RecoveryConfig::NoSpare::restart &&
      !config.training.checkpoints.folder)
    document.root().table("recovery").fail("no_spare", "a restart needs train.checkpoint_dir");
  note_short_retention(config);
  config.finish_reading(document, Reader::run);
  return config;
}

RunConfig RunConfig::read_parts(const Table& root) {
  TrainingConfig training = TrainingConfig::read(root);
  const std::vector<Fault> faults = read_faults(root, training, &training.notes);
  return {.training = training,
          .network = link::Network::read(root.table("network")),
          .checks = read_checks(root),
          .recovery = RecoveryConfig::read(root),
          .faults = faults,
          .damage_tolerance = root.table("damage").number("tolerance", 0.001, {}),
          .expect = Expect(root, training.cluster, &training.layout),
          .report = FailureReport::read(root),
          .is_cut_short = root.table("train").has("stop_after")};
}

RunConfig RunConfig::control() const {
  RunConfig config = *this;
  const std::vector<std::int64_t> kept = control_keeps.value_or(std::vector<std::int64_t>());
  std::erase_if(config.faults,
                [&](const Fault& fault) { return std::ranges::count(kept, fault.entry) == 0; });
  config.training.checkpoints.folder.reset();
  config.recovery.no_spare = RecoveryConfig::NoSpare::stop;
  return config;
}

void RunConfig::finish_reading(Document& document, Reader reader) {
  ringfault::finish_reading(document, reader, training.notes);
  resolved_scenario = document.resolved();
}

}  // namespace ringfault
