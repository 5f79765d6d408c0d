#pragma once

#include <variant>

#include "ringfault/recover/suspect_window.hpp"
#include "ringfault/train/state/checkpoints.hpp"

namespace ringfault {

// The [recovery] table.
struct RecoveryPlan {
  bool enabled = true;
  // Rollbacks without blame, in the whole run.
  std::int64_t max_retries = 3;

  static RecoveryPlan read(const Table& root);
};

struct Rollback {
  Step step = 0;
  // The cordoned nodes, and in the same order the spares that took their places.
  std::vector<Node> nodes, spares;
  // The first step of the suspect window, which ends at `step`.
  Step suspect_from = 0;
  Step resumed_from = 0;
};

// The run cannot go on.
struct Stop {
  enum class Cause : std::uint8_t { out_of_spares, out_of_retries, link_failed };

  Step step = 0;
  Cause cause = Cause::out_of_spares;
  std::string reason;
};

// Answers an alarm: replaces the blamed nodes, and goes back to before the suspect window.
class Recovery {
 public:
  Recovery(RecoveryPlan plan, const std::vector<CheckPlan>& checks, Trainer& trainer,
           Checkpoints& checkpoints)
      : plan_(plan), window_(checks), trainer_(trainer), checkpoints_(checkpoints) {}

  SuspectWindow& window() { return window_; }
  std::variant<Rollback, Stop> answer(const Alarm& alarm);

 private:
  RecoveryPlan plan_;
  SuspectWindow window_;
  Trainer& trainer_;
  Checkpoints& checkpoints_;
  std::int64_t retries_ = 0;
};

}  // namespace ringfault
