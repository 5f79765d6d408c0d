#pragma once

#include "ringfault/recover/fault_history.hpp"
#include "ringfault/recover/inquest.hpp"

namespace ringfault {

struct Diagnosis {
  // Whether the fault is known to be in the software.
  bool in_software = false;
  // The nodes whose blame for earlier alarms is withdrawn.
  std::vector<Node> withdrawn;
  std::optional<Retest> retest;
  std::optional<WalkBack> walk;
};

// Decides whom an alarm's fault belongs to, and since when, by running steps again.
class Diagnoser {
 public:
  struct Settings {
    // The check that alarmed, and its last clean run.
    const CheckPlan& check;
    Step last_clean;
    // The keys of [recovery].
    std::int64_t retests;
    double risk_limit;
  };

  Diagnoser(Trainer& trainer, Checkpoints& checkpoints, const BareDevices& devices,
            const Ledger& ledger, FaultHistory& history, Settings settings)
      : trainer_(trainer),
        checkpoints_(checkpoints),
        devices_(devices),
        ledger_(ledger),
        history_(history),
        settings_(settings) {}

  // Corrects the alarm's blame. The trainer keeps its placement, and is left in no particular
  // state.
  Diagnosis diagnose(Alarm& alarm);
  // Only the walk back, on the trainer's own nodes. It is for an alarm that blames nobody, or whose
  // nodes other machines have replaced at a restart.
  Diagnosis walk_back_in_place(const Alarm& alarm);

 private:
  // The trainer's placement with spares, or else guests, for these nodes. Nothing if none is left.
  std::optional<Placement> placement_without(const std::vector<Node>& nodes) const;
  bool may_retest() const { return settings_.retests > 0 && trainer_.transport().exact(); }
  bool is_beyond_doubt(const Alarm& alarm, const Placement& healthy);
  bool blame_a_sender(Alarm& alarm, const std::vector<Node>& candidates);
  void measure(const Alarm& alarm, Inquest& inquest, Diagnosis& diagnosis) const;
  void clear(Alarm& alarm, std::string reason, bool same_ranks, Diagnosis& diagnosis);

  Trainer& trainer_;
  Checkpoints& checkpoints_;
  const BareDevices& devices_;
  const Ledger& ledger_;
  FaultHistory& history_;
  Settings settings_;
};

}  // namespace ringfault
