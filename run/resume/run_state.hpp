#pragma once

#include <map>
#include <string>

#include "ringfault/run/damage/damage.hpp"
#include "ringfault/run/loss_history.hpp"
#include "ringfault/run/resume/run_identity.hpp"
#include "ringfault/run/resume/suspects.hpp"

namespace ringfault {

// All of a run, beside its weights and optimizer state, that a checkpoint holds so that the run can
// go on as if it had never stopped.
struct RunState {
  // What the run ends with if it stops at the pending alarm. No checkpoint holds that state.
  struct AtAlarm {
    FinalState state;
    LossHistory losses;
    bool has_weights = false;
  };

  std::string encode() const;
  // Throws an InputError that starts with `name`.
  static RunState decode(const std::string& bytes, const std::string& name);

  RunIdentity identity;
  // The fingerprint of checkpoint 0.
  std::uint64_t initial_state = 0;
  // The last that stands, and its learning rate.
  Step step = 0;
  double learning_rate = 0;
  // If not, rank 0's replica does not stand for all, and the run must go on from an older one.
  bool replicas_agree = true;
  bool past_unknown = false;

  std::int64_t steps_run = 0, skipped_steps = 0, rank_steps = 0;
  DeviceCounters counters;
  std::vector<Alarm> alarms;
  std::vector<Rollback> recoveries;
  std::vector<DamagedCheckpoint> damaged;
  // By checkpoint.
  std::map<Step, LossHistory> losses;

  Injector::State faults;
  Recovery::State recovery;
  std::vector<std::string> checks;
  std::vector<History::Rows> histories;

  std::vector<SuspectMachine> suspects;
  // Of a run that stopped for want of a spare.
  std::optional<Rollback> awaited;
  // An alarm that has not been answered, and the machines of its nodes.
  std::optional<Alarm> pending;
  std::vector<SuspectMachine> pending_suspects;
  std::optional<AtAlarm> at_alarm;
};

}  // namespace ringfault
