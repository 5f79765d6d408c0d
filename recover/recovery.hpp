#pragma once

#include <variant>

#include "ringfault/recover/inquest.hpp"
#include "ringfault/recover/suspect_window.hpp"

namespace ringfault {

// The [recovery] table.
struct RecoveryPlan {
  enum class Window : std::uint8_t { last_clean, ledger };
  enum class NoSpare : std::uint8_t { stop, shrink, restart };

  bool enabled = true;
  // Rollbacks that take no node out, in the whole run.
  std::int64_t max_retries = 3;
  Window window = Window::ledger;
  std::int64_t retests = 20;
  // A node is kept the first time, if its fault does not repeat.
  bool keep_transient = false;
  NoSpare no_spare = NoSpare::stop;

  static RecoveryPlan read(const Table& root);
};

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
  };

  Recovery(RecoveryPlan plan, const std::vector<CheckPlan>& checks, Trainer& trainer,
           Checkpoints& checkpoints, BareDevices devices = {})
      : plan_(plan),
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

  // Withdraws the alarm's blame if its ranks go wrong on other nodes too. Call it before answer().
  // The trainer is left in no particular state.
  void cross_examine(Alarm& alarm);

  bool has_retries() const { return retries_ < plan_.max_retries; }
  // If not, answer() may stop the run, and may first have moved the trainer off its state.
  bool can_go_on_without(const std::vector<Node>& nodes) const;
  // With `replaced`, other machines have the blamed nodes' numbers already.
  std::variant<Rollback, Stop> answer(const Alarm& alarm, bool replaced = false);

  State state();
  void restore(State state);

 private:
  bool may_keep(const std::vector<Node>& nodes) const;
  // Nothing if no node would be left.
  std::optional<Placement> placement_without(const std::vector<Node>& nodes) const;
  void investigate(const Alarm& alarm, bool replaced, Rollback& rollback);

  RecoveryPlan plan_;
  const std::vector<CheckPlan>& checks_;
  SuspectWindow window_;
  Trainer& trainer_;
  Checkpoints& checkpoints_;
  BareDevices devices_;
  Ledger ledger_;
  std::int64_t retries_ = 0;
  std::vector<Node> kept_;
};

}  // namespace ringfault
