#pragma once

#include "ringfault/cluster/action_log.hpp"
#include "ringfault/cluster/storage.hpp"

namespace ringfault::cluster {

struct Request {
  // Cordon, replace or uncordon.
  Action action = Action::cordon;
  std::vector<Target> targets;
  // A node is not replaced if that could lose one of these.
  std::vector<Needed> needed;
  // Also uncordon what someone else has cordoned.
  bool force = false;
};

// A cluster's nodes, and the rules under which they are taken out and put back.
class Fleet {
 public:
  // The settings must have passed their check().
  Fleet(const Settings& settings, Mode mode);

  const Settings& settings() const { return settings_; }
  Mode mode() const { return mode_; }

  // Throws now what act() would throw later.
  void check_log() const { const ActionLog log(settings_, mode_); }

  // Only reads. The outcome is open if exactly one node answers to the target.
  Outcome resolve(Action action, const Target& target) const;

  // One outcome for each target, whatever becomes of the others. It throws only if the log cannot
  // be used, and then no node has been touched.
  std::vector<Outcome> act(const Request& request) const;

 private:
  void judge_taking_out(Outcome& outcome, const Request& request, const ActionLog& log) const;
  void carry_out(Action action, std::vector<Outcome>& outcomes) const;
  void run(const Call& call, std::vector<Outcome>& outcomes) const;
  bool is_in_service(const std::string& name) const;

  Settings settings_;
  Mode mode_;
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace ringfault::cluster
