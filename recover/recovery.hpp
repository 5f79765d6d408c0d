#pragma once

#include <variant>

#include "ringfault/recover/diagnosis.hpp"
#include "ringfault/recover/policy/recovery_config.hpp"
#include "ringfault/recover/software_retries.hpp"
#include "ringfault/recover/suspect_window.hpp"

namespace ringfault {

// The [recovery] table.
struct Rollback {
  Step step = 0;
  // The cordoned nodes, and in the same order the spares that took their places. A node with no
  // spare was left out; one that is its own spare is another machine since a restart.
  std::vector<Node> nodes, spares;
  // The first step of the suspect window, which ends at `step`.
  Step suspect_from = 0;
  Step resumed_from = 0;
  // Blamed, and still in the job.
  std::vector<Node> kept;
  std::optional<Retest> retest;
  std::optional<WalkBack> walk;
  // Earlier blame that is now withdrawn. A node that is still out of the job becomes a spare.
  std::vector<Withdrawal> given_back;

  bool shrinks() const { return spares.size() < nodes.size(); }
  // Makes the same changes to another placement.
  void apply_to(Placement& placement) const;
};

// The run cannot go on.
struct Stop {
  enum class Cause : std::uint8_t { out_of_spares, out_of_retries, link_failed };

  Step step = 0;
  Cause cause = Cause::out_of_spares;
  std::string reason;
  // Those that must be replaced.
  std::vector<Node> nodes;
  // With a checkpoint folder, it has been made ready for a restart without them.
  std::optional<Rollback> prepared;
  // As in a rollback.
  std::vector<Withdrawal> given_back;
};

// Answers an alarm: takes the blamed nodes out, and goes back to before the suspect window.
class Recovery {
 public:
  // All that it remembers.
  struct State {
    std::int64_t retries = 0;
    std::vector<Node> kept;
    std::vector<Step> last_clean;
    Ledger::State ledger;
    SoftwareRetries software_retries;
    FaultHistory::State history;
  };

  Recovery(RecoveryConfig config, const std::vector<CheckConfig>& checks, Trainer& trainer,
           Checkpoints& checkpoints, BareDevices devices = {})
      : config_(config),
        checks_(checks),
        window_(checks),
        trainer_(trainer),
        checkpoints_(checkpoints),
        devices_(std::move(devices)) {}

  SuspectWindow& window() { return window_; }
  // Attaches the ledger if it is wanted. Without this call the window is `last_clean`.
  void attach_ledger();
  // Drops the checkpoints and the ledger's rows that no alarm could need any more.
  void prune(Step also_needed);

  // Whether answer() may stop the run, after it has moved the trainer off its state.
  bool may_stop(const Alarm& alarm) const;
  // Whether only the alarm's own step is in doubt, because its fault is known to be in the software
  // and its check was clean in the step before.
  bool disputes_one_step(const Alarm& alarm) const;
  // Corrects the blame of the last of `alarms`, and of earlier ones that it shows to be wrong. With
  // `replaced`, other machines have the blamed nodes' numbers already.
  std::variant<Rollback, Stop> answer(std::span<Alarm> alarms, bool replaced = false);

  State state();
  void restore(State state);

 private:
  bool may_keep(const std::vector<Node>& nodes) const;
  bool has_retries() const { return retries_ < config_.max_retries; }
  bool can_go_on_without(std::int64_t nodes, const Placement& placement) const;
  Diagnosis diagnose(Alarm& alarm, bool replaced);
  bool take_retry(const Alarm& alarm, bool in_software);

  RecoveryConfig config_;
  const std::vector<CheckConfig>& checks_;
  SuspectWindow window_;
  Trainer& trainer_;
  Checkpoints& checkpoints_;
  BareDevices devices_;
  Ledger ledger_;
  std::int64_t retries_ = 0;
  SoftwareRetries software_retries_;
  std::vector<Node> kept_;
  FaultHistory history_;
};

}  // namespace ringfault
