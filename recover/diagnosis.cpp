#include "ringfault/recover/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace ringfault {
namespace {

// It ends at the first try that goes right.
constexpr TryLimits kQuick{1, 1};

bool has(const std::vector<Node>& nodes, Node node) {
  return std::ranges::count(nodes, node) > 0;
}

std::vector<Node> all_nodes(const Placement& placement) {
  std::vector<Rank> ranks(placement.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  return placement.nodes_of(ranks);
}

}  // namespace

Diagnosis Diagnoser::diagnose() {
  if (alarm_.nodes.empty()) {
    diagnose_without_blame();
  } else if (const std::optional<Placement> healthy = tests_.placement_without(alarm_.nodes)) {
    if (settings_.retests > 0) {
      diagnose_blame(*healthy);
    } else {
      walk_back_without(alarm_.nodes);
    }
  }
  return diagnosis_;
}

Diagnosis Diagnoser::diagnose_replaced() {
  walk_back_without({});
  return diagnosis_;
}

void Diagnoser::diagnose_without_blame() {
  const Placement placement = trainer_.placement();
  const bool is_cleared = alarm_.finding.blame.hardware_cleared;
  diagnosis_.in_software = is_cleared || history_.is_software(alarm_);
  NodeTests::Result result;
  if (settings_.retests > 0 && is_cleared) {
    // The alarm named most nodes. One of them may be bad all the same, and the next alarm then
    // finds the next one.
    for (const Node node : alarm_.cleared_nodes) {
      if (!result.culprit) result = tests_.find_culprit({node}, placement.ranks_on(node), kQuick);
    }
  } else if (settings_.retests > 0) {
    // A link in the reduce phase gives every rank the same wrong sum.
    result = tests_.find_culprit(all_nodes(placement), {},
                                 diagnosis_.in_software ? kQuick : usual_limits());
  }
  // One of two nodes is not blamed, since leaving either out also takes the other's link away.
  if (result.culprit && placement.nodes() >= 3) {
    diagnosis_ = {.retest = result.retest};
    evidence_ = {.seen = 2 * result.retest.runs, .fired = result.retest.failures};
    blame_in_place_of_the_check(*result.culprit);
    return walk_back_without(alarm_.nodes);
  }
  if (diagnosis_.in_software) return;
  // An alarm that comes in every try may just as well be from two bad nodes.
  if (result.comes_without_each && result.retest.failures < result.retest.runs)
    return clear("the alarm comes again without each of the nodes, which points to the software");
  record(FaultHistory::kNobody, {});
  if (result.culprit) return walk_back_without({*result.culprit});
  // Nodes that err in most tries would find every replayed step corrupted.
  if (2 * result.retest.failures >= result.retest.runs) return;
  walk_back_without({});
  // The bad GPU may be among these nodes, so a replay that finds nothing shows nothing.
  if (diagnosis_.walk && !diagnosis_.walk->first_corrupted) diagnosis_.walk.reset();
}

void Diagnoser::diagnose_blame(const Placement& healthy) {
  const bool is_race = history_.is_software(alarm_);
  Rerunner rerunner(trainer_, checkpoints_, devices_, healthy);
  const bool follows =
      !is_race &&
      rerunner.follows_the_ranks(alarm_, settings_.check, settings_.last_clean, settings_.retests);
  std::vector<Node> proven;
  if (!is_race && !follows && trainer_.transport().exact()) proven = retest_blamed_nodes(rerunner);
  // Where the fault also shows without a node, that node or its sender may still fail far more.
  if (proven.empty() &&
      (is_race || follows || rerunner.healthy_nodes_erred_in(alarm_.finding.blame.ranks)))
    proven = find_culprits(is_race);
  if (!proven.empty()) {
    blame(proven, is_race || follows || rerunner.healthy_nodes_erred());
    return walk_back_without(alarm_.nodes);
  }

  if (!standing_out_.empty()) {
    blame_those_that_stand_out();
    return walk_back_without(alarm_.nodes);
  }
  if (!is_race && !follows) walk_back(rerunner);
  retest_earlier_nodes(healthy);
  std::vector<Node> others = history_.other_nodes(alarm_);
  const bool seen_elsewhere = !others.empty();
  std::erase_if(others, [&](Node node) { return has(alarm_.nodes, node); });
  if (follows) {
    clear(fmt::format(
        "the work of {} stands out on other nodes as it did on {}, which points to the software",
        numbered("rank", alarm_.finding.blame.ranks), numbered("node", alarm_.nodes)));
  } else if (is_race || seen_elsewhere || (diagnosis_.retest && rerunner.healthy_nodes_erred())) {
    // Only more alarms can tell a few bad GPUs from a race, and stands_out() watches for those.
    const bool is_on_few =
        2 * std::ssize(others) < trainer_.placement().nodes() && !rerunner.most_nodes_erred();
    clear(fmt::format("the same fault has shown on {} and on {}, which points to the software{}",
                      others.empty() ? "other nodes" : numbered("node", others),
                      numbered("node", alarm_.nodes),
                      is_on_few ? ", unless each of them has a GPU that seldom errs" : ""));
  } else {
    blame({}, false);
  }
}

// A node gets `retests` tries to fail once. It then goes on until it has five failures, or until
// five times `retests` tries in a row have gone right. A fault that has shown before gets that
// longer limit from the start, since more depends on the answer.
TryLimits Diagnoser::usual_limits() const {
  return history_.has_seen(alarm_) ? long_limits()
                                   : TryLimits{settings_.retests, long_limits().later};
}

std::vector<Rank> Diagnoser::blamed_ranks_on(Node node) const {
  std::vector<Rank> ranks = alarm_.finding.blame.ranks;
  std::erase_if(ranks, [&](Rank rank) { return trainer_.placement().node_of(rank) != node; });
  return ranks;
}

// Each node runs without the others, so that a bad one does not count against a sound one.
std::vector<Node> Diagnoser::retest_blamed_nodes(Rerunner& rerunner) {
  std::vector<Node> proven;
  for (const Node node : alarm_.nodes) {
    Placement with_node = rerunner.healthy();
    with_node.move_ranks(trainer_.placement().ranks_on(node), node);
    const std::optional<Retest> retest =
        rerunner.retest(alarm_.step, with_node, node, usual_limits());
    if (!retest) break;
    // A fault that most nodes have now and then is not this node's, even if the spare lacks it.
    const bool is_shared = rerunner.most_nodes_erred() && 2 * retest->failures < retest->runs;
    if (retest->is_proof() && !is_shared) proven.push_back(node);
    // The rarest fault that repeats decides how far the walk must go back.
    if (diagnosis_.retest && (!retest->repeats || (diagnosis_.retest->repeats &&
                                                   retest->runs < diagnosis_.retest->runs)))
      continue;
    diagnosis_.retest = retest;
    evidence_ = {.seen = retest->runs, .fired = retest->failures};
  }
  return proven;
}

// A link's fault lives in the node that sends, and shows in the rank that receives.
std::vector<Node> Diagnoser::find_culprits(bool is_race) {
  const Placement placement = trainer_.placement();
  std::vector<Node> culprits;
  for (const Node node : alarm_.nodes) {
    const std::vector<Rank> ranks = blamed_ranks_on(node);
    const Node sender =
        placement.node_of((ranks.front() + placement.ranks() - 1) % placement.ranks());
    const bool stands_out = history_.stands_out(alarm_, node, placement.nodes());
    if (stands_out) retested_.push_back(node);
    const NodeTests::Result result =
        tests_.find_culprit(sender == node ? std::vector{node} : std::vector{node, sender}, ranks,
                            is_race && !stands_out ? kQuick : usual_limits());
    if (is_race && stands_out && !result.comes_without_each &&
        !history_.has_shown_elsewhere(ranks, node))
      standing_out_.push_back(node);
    if (!result.culprit || has(culprits, *result.culprit)) continue;
    culprits.push_back(*result.culprit);
    diagnosis_.retest = result.retest;
    // An audit gives the fault two chances in each try.
    evidence_ = {.seen = 2 * result.retest.runs, .fired = result.retest.failures};
  }
  return culprits;
}

// Two bad GPUs can have the same symptom, so a node is tested again before it is given back.
void Diagnoser::retest_earlier_nodes(const Placement& healthy) {
  if (!trainer_.transport().exact()) return;
  for (const Node node : history_.blamed_nodes(alarm_)) {
    if (trainer_.placement().has(node)) continue;
    Placement with_node = healthy;
    with_node.move_ranks(trainer_.placement().ranks_on(alarm_.nodes.front()), node);
    const std::optional<Retest> retest = Rerunner(trainer_, checkpoints_, devices_, healthy)
                                             .retest(alarm_.step, with_node, node, long_limits());
    if (retest && retest->is_proof()) history_.prove(alarm_, node);
  }
}

void Diagnoser::walk_back(Rerunner& rerunner) {
  if (!ledger_.has(alarm_.step)) return;
  evidence_.check_every = settings_.check.every;
  diagnosis_.walk = rerunner.walk_back(ledger_, alarm_.step, settings_.last_clean, evidence_,
                                       settings_.risk_limit);
}

void Diagnoser::walk_back_without(const std::vector<Node>& nodes) {
  Rerunner rerunner(trainer_, checkpoints_, devices_,
                    tests_.placement_without(nodes).value_or(trainer_.placement()));
  walk_back(rerunner);
}

void Diagnoser::blame(const std::vector<Node>& proven, bool clears_the_rest) {
  const auto is_named = [&](Node node) { return has(alarm_.nodes, node); };
  if (!proven.empty() && std::ranges::none_of(proven, is_named)) {
    // The nodes that held the receiving ranks before were not to blame either.
    diagnosis_.withdrawn = history_.withdraw(alarm_, /*in_software=*/false);
    return blame_in_place_of_the_check(proven.front());
  }
  for (const Node node : std::exchange(alarm_.nodes, {})) {
    const bool stands = has(proven, node) || !clears_the_rest;
    record(node, {.stands = stands, .proven = has(proven, node), .in_software = !stands});
    (stands ? alarm_.nodes : alarm_.cleared_nodes).push_back(node);
  }
  std::erase_if(alarm_.finding.blame.ranks,
                [&](Rank rank) { return !is_named(trainer_.placement().node_of(rank)); });
}

// The fault may still be a race in those ranks' work. It then shows on the spare, which ends the
// blame.
void Diagnoser::blame_those_that_stand_out() {
  for (const Node node : std::exchange(alarm_.nodes, {})) {
    const bool stands = has(standing_out_, node);
    record(node, {.stands = stands, .in_software = !stands});
    (stands ? alarm_.nodes : alarm_.cleared_nodes).push_back(node);
  }
  Blame& blame = alarm_.finding.blame;
  std::erase_if(blame.ranks,
                [&](Rank rank) { return !has(alarm_.nodes, trainer_.placement().node_of(rank)); });
  blame.reason += ", and it has far more than its share of such alarms";
}

void Diagnoser::blame_in_place_of_the_check(Node node) {
  const Retest retest = diagnosis_.retest.value_or(Retest());
  alarm_.cleared_nodes = std::exchange(alarm_.nodes, {node});
  alarm_.finding.blame = {
      {trainer_.placement().ranks_on(node).back()},
      fmt::format("the alarm comes in {} of {} tries with node {}, and in {} of {} without it, "
                  "which points to that node or to the link that leaves it",
                  retest.failures, retest.runs, node, retest.control_failures,
                  retest.control_runs)};
}

void Diagnoser::clear(std::string reason) {
  diagnosis_.in_software = true;
  diagnosis_.withdrawn = history_.withdraw(alarm_, /*in_software=*/true);
  for (const Node node : alarm_.nodes) record(node, {.in_software = true});
  if (alarm_.nodes.empty()) record(FaultHistory::kNobody, {.in_software = true});
  clear_hardware(alarm_, std::move(reason));
}

void Diagnoser::record(Node node, FaultHistory::Occurrence occurrence) {
  occurrence.node = node;
  occurrence.ranks = blamed_ranks_on(node);
  occurrence.retested = has(retested_, node);
  history_.add(alarm_, std::move(occurrence));
}

}  // namespace ringfault
