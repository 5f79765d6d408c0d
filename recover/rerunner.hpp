#pragma once

#include <functional>
#include <optional>
#include <set>

#include "ringfault/detect/monitor.hpp"
#include "ringfault/recover/ledger.hpp"
#include "ringfault/recover/policy/rollback_risk.hpp"
#include "ringfault/recover/retest.hpp"
#include "ringfault/train/state/checkpoints.hpp"

namespace ringfault {

// The machines as they are, without the checks.
struct BareDevices {
  TapChain taps;
  std::function<void()> after_step = [] {};
};

struct WalkBack {
  enum class End : std::uint8_t { clean_intervals, start, retention };

  // The oldest checkpoint that was replayed from, and why no older one was.
  Step reached = 0;
  End end = End::start;
  std::int64_t steps_replayed = 0;
  std::optional<Step> first_corrupted;
  // Whose own gradients differed in that step; none if something later in it did, or the ledger
  // no longer has them by rank.
  std::vector<Rank> ranks;
  // That the fault also fired before `reached`.
  double risk = 0;
  // False if no two replays of the first corrupted step agreed. The replay may then be what erred.
  bool confirmed = true;
};

// Finds out after blame what went wrong, by running steps again. It takes the trainer over while it
// lives. Each call leaves the trainer on the nodes that it had, in no particular state.
class Rerunner {
 public:
  // `healthy` has the trainer's ranks, and none of the blamed nodes.
  Rerunner(Trainer& trainer, Checkpoints& checkpoints, const BareDevices& devices,
           Placement healthy);
  Rerunner(const Rerunner&) = delete;
  Rerunner& operator=(const Rerunner&) = delete;
  ~Rerunner();

  const Placement& healthy() const { return healthy_; }

  // Whether each blamed rank goes wrong on the healthy nodes too: in the steps since `last_clean`,
  // or in `tries` more runs of the alarm's step.
  bool follows_the_ranks(const Alarm& alarm, const CheckConfig& check, Step last_clean,
                         std::int64_t tries);

  // Runs that step from a checkpoint on `with_node`, which has `node` in place of a healthy one,
  // and counts the errors in that node's ranks. The healthy nodes are the control. The result is
  // nothing if they give no result to compare with.
  std::optional<Retest> retest(Step step, const Placement& with_node, Node node, TryLimits limits);

  // Gives `tries` a function that runs the step from a checkpoint on the healthy nodes, and tells
  // whether the check names one of `ranks`. If there are none, any alarm counts.
  void with_check(Step step, const CheckConfig& check, const std::vector<Rank>& ranks,
                  FunctionRef<void(Retest::Try)> tries);

  // Replays the intervals before the alarm, newest first, until the risk of an earlier firing is
  // under `risk_limit`. It goes at least back to `last_clean`. `evidence` has the retests.
  WalkBack walk_back(const Ledger& ledger, Step alarm, Step last_clean, FiringEvidence evidence,
                     double risk_limit);

  // Whether the healthy nodes have gone wrong too in any of this, in whichever rank's work.
  bool healthy_nodes_erred() const { return healthy_nodes_erred_; }
  // Whether they have gone wrong in the work of one of these ranks.
  bool healthy_nodes_erred_in(const std::vector<Rank>& ranks) const;
  // Whether the healthy nodes that have erred would be most of the job, with one more node.
  bool most_nodes_erred() const;

 private:
  // Fingerprints of what a step gave: each rank's own gradient and state, and the reduced gradient.
  struct Outcome {
    std::vector<std::uint64_t> gradients, states;
    std::uint64_t reduced = 0;
    bool operator==(const Outcome&) const = default;
    // The ranks in whose work the difference from `other` began, or all if that cannot be told.
    std::vector<Rank> differences(const Outcome& other) const;
  };

  void run(Step step);
  WalkBack walk_on_healthy_nodes(const Ledger& ledger, Step alarm, Step last_clean,
                                 FiringEvidence evidence, double risk_limit);
  void drop_explained(const std::vector<Rank>& blamed_here, const Alarm& alarm,
                      std::vector<Rank>& unexplained) const;
  // Of the step that has just run.
  Outcome read_outcome(Step step);
  Outcome outcome_of(Step step);
  // Two runs of one step on the healthy nodes must agree. If not, this records whose work differs.
  void compare_healthy_runs(const Outcome& one, const Outcome& other);
  // The first outcome that comes twice, or nothing. The trainer is left in that outcome's state.
  std::optional<Outcome> repeated(std::vector<Outcome> outcomes, FunctionRef<Outcome()> next);
  // The outcome that the healthy nodes give twice, if their replicas then agree.
  std::optional<Outcome> reference_for(Step step);
  bool matches(const Ledger& ledger, Step step, std::optional<std::uint64_t> state);
  // The first step that differs from the ledger, or the last if only the state after it does.
  std::optional<Step> replay(const Ledger& ledger, Step start, Step end,
                             std::optional<std::uint64_t> end_state, WalkBack& walk);

  Trainer& trainer_;
  Checkpoints& checkpoints_;
  const BareDevices& devices_;
  Placement suspect_, healthy_;
  Ledger replayed_;
  TapChain usual_taps_;
  bool healthy_nodes_erred_ = false;
  std::set<Rank> erring_ranks_;
};

}  // namespace ringfault
