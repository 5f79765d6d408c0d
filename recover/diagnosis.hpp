#pragma once

#include "ringfault/recover/fault_history.hpp"
#include "ringfault/recover/node_tests.hpp"

namespace ringfault {

struct Diagnosis {
  // Whether the fault is known to be in the software.
  bool in_software = false;
  // The blame for earlier alarms that is withdrawn.
  std::vector<Withdrawal> withdrawn;
  std::optional<Retest> retest;
  std::optional<WalkBack> walk;
};

// Decides whom one alarm's fault belongs to, and since when, by running steps again. The trainer
// keeps its placement, and is left in no particular state.
class Diagnoser {
 public:
  struct Settings {
    // The check that alarmed, and its last clean run.
    const CheckConfig& check;
    Step last_clean;
    // The keys of [recovery].
    std::int64_t retests;
    double risk_limit;
  };

  Diagnoser(Alarm& alarm, Trainer& trainer, Checkpoints& checkpoints, const BareDevices& devices,
            const Ledger& ledger, FaultHistory& history, Settings settings)
      : alarm_(alarm),
        trainer_(trainer),
        checkpoints_(checkpoints),
        devices_(devices),
        ledger_(ledger),
        history_(history),
        settings_(settings),
        tests_(trainer, checkpoints, devices, settings.check, alarm.step) {}

  // Also corrects the alarm's blame.
  Diagnosis diagnose();
  // Only the walk back, for an alarm whose nodes other machines have replaced at a restart.
  Diagnosis diagnose_replaced();

 private:
  void diagnose_without_blame();
  void diagnose_blame(const Placement& healthy);

  TryLimits long_limits() const { return {5 * settings_.retests, 5 * settings_.retests}; }
  TryLimits usual_limits() const;
  std::vector<Rank> blamed_ranks_on(Node node) const;
  std::vector<Node> retest_blamed_nodes(Rerunner& rerunner);
  std::vector<Node> find_culprits(bool is_race);
  void retest_earlier_nodes(const Placement& healthy);
  void walk_back(Rerunner& rerunner);
  void walk_back_without(const std::vector<Node>& nodes);

  void blame(const std::vector<Node>& proven, bool clears_the_rest);
  void blame_those_that_stand_out();
  void blame_in_place_of_the_check(Node node);
  void clear(std::string reason);
  void record(Node node, FaultHistory::Occurrence occurrence);

  Alarm& alarm_;
  Trainer& trainer_;
  Checkpoints& checkpoints_;
  const BareDevices& devices_;
  const Ledger& ledger_;
  FaultHistory& history_;
  Settings settings_;
  NodeTests tests_;
  // The nodes that have had a long retest.
  std::vector<Node> retested_;
  // Those of them that have most of the alarms, and whose fault is too rare for a retest to tell.
  std::vector<Node> standing_out_;
  // What the retests say of how often the fault fires.
  FiringEvidence evidence_;
  Diagnosis diagnosis_;
};

}  // namespace ringfault
