#include "ringfault/recover/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace ringfault {
namespace {

// The nodes from which these ranks receive in the ring.
std::vector<Node> senders_to(const Alarm& alarm, const Placement& placement) {
  std::vector<Rank> senders;
  for (const Rank rank : alarm.finding.blame.ranks)
    senders.push_back((rank + placement.ranks() - 1) % placement.ranks());
  std::vector<Node> nodes = placement.nodes_of(senders);
  std::erase_if(nodes, [&](Node node) { return std::ranges::count(alarm.nodes, node) > 0; });
  return nodes;
}

std::vector<Node> all_nodes(const Placement& placement) {
  std::vector<Rank> ranks(placement.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  return placement.nodes_of(ranks);
}

std::string shown_on(const std::vector<Node>& others, const Alarm& alarm) {
  return fmt::format("the same fault has shown on {} and on {}, which points to the software",
                     others.empty() ? "other nodes" : numbered("node", others),
                     numbered("node", alarm.nodes));
}

}  // namespace

std::optional<Placement> Diagnoser::placement_without(const std::vector<Node>& nodes) const {
  Placement healthy = trainer_.placement();
  std::vector<Node> without_spare;
  for (const Node node : nodes) {
    if (healthy.spares_left() > 0) {
      healthy.replace(node);
    } else {
      without_spare.push_back(node);
    }
  }
  if (std::ssize(without_spare) == healthy.nodes()) return std::nullopt;
  healthy.double_up(without_spare);
  return healthy;
}

Diagnosis Diagnoser::diagnose(Alarm& alarm) {
  Diagnosis diagnosis;
  const Placement placement = trainer_.placement();
  if (alarm.nodes.empty()) {
    diagnosis.in_software = alarm.finding.blame.hardware_cleared || history_.is_software(alarm);
    if (diagnosis.in_software) return diagnosis;
    // A link in the reduce phase gives every rank the same wrong sum.
    if (placement.nodes() < 3 || !blame_a_sender(alarm, all_nodes(placement))) {
      diagnosis = walk_back_in_place(alarm);
      // The bad GPU may be among these nodes, so a replay that finds nothing shows nothing.
      if (diagnosis.walk && !diagnosis.walk->first_corrupted) diagnosis.walk.reset();
      return diagnosis;
    }
  }
  const std::optional<Placement> healthy = placement_without(alarm.nodes);
  if (!healthy) return diagnosis;
  const std::vector<Node> others = history_.other_nodes(alarm);
  const bool stands_out = history_.stands_out(alarm, placement.nodes());
  const bool seen_elsewhere =
      settings_.retests > 0 && !stands_out && (!others.empty() || history_.is_software(alarm));
  if (seen_elsewhere && !is_beyond_doubt(alarm, *healthy)) {
    clear(alarm, shown_on(others, alarm), false, diagnosis);
    return diagnosis;
  }

  std::optional<Inquest> inquest(std::in_place, trainer_, checkpoints_, devices_, *healthy);
  if (settings_.retests > 0 &&
      inquest->follows_the_ranks(alarm, settings_.check, settings_.last_clean, settings_.retests)) {
    inquest.reset();
    if (!blame_a_sender(alarm, senders_to(alarm, placement))) {
      clear(alarm,
            fmt::format("the work of {} stands out on other nodes as it did on {}, which points to "
                        "the software",
                        numbered("rank", alarm.finding.blame.ranks), numbered("node", alarm.nodes)),
            true, diagnosis);
      return diagnosis;
    }
    inquest.emplace(trainer_, checkpoints_, devices_,
                    placement_without(alarm.nodes).value_or(placement));
  }
  measure(alarm, *inquest, diagnosis);
  const bool proven = diagnosis.retest && diagnosis.retest->is_proof();
  // A node's many alarms say nothing against it if the same ranks also go wrong elsewhere.
  const bool same_ranks = inquest->healthy_nodes_erred_in(alarm.finding.blame.ranks);
  if (diagnosis.retest && !proven && (same_ranks || !stands_out) &&
      (seen_elsewhere || inquest->healthy_nodes_erred())) {
    clear(alarm, shown_on(others, alarm), same_ranks, diagnosis);
  } else {
    history_.blame(alarm, proven);
  }
  return diagnosis;
}

Diagnosis Diagnoser::walk_back_in_place(const Alarm& alarm) {
  Diagnosis diagnosis;
  settings_.retests = 0;
  Inquest inquest(trainer_, checkpoints_, devices_, trainer_.placement());
  measure(alarm, inquest, diagnosis);
  return diagnosis;
}

// A quick retest, which a race passes at its first or second try. If the other nodes give nothing
// to compare with, there may be two bad GPUs, and the full diagnosis is needed too.
bool Diagnoser::is_beyond_doubt(const Alarm& alarm, const Placement& healthy) {
  Inquest inquest(trainer_, checkpoints_, devices_, may_retest() ? healthy : trainer_.placement());
  if (!may_retest()) {
    return inquest.count_alarms(alarm.step, settings_.check, Retest::kEnoughFailures,
                                Retest::kEnoughFailures) == Retest::kEnoughFailures;
  }
  const std::optional<Retest> retest =
      inquest.retest(alarm.step, Retest::kEnoughFailures, /*until_sound=*/true);
  return !retest || retest->is_proof();
}

// A link's fault lives in the node that sends. That node is found by leaving it out: the alarm
// comes again and again with it, and never without it.
bool Diagnoser::blame_a_sender(Alarm& alarm, const std::vector<Node>& candidates) {
  const auto alarms_in = [&](const std::optional<Placement>& placement, std::int64_t most,
                             std::int64_t enough) {
    if (!placement) return enough;
    return Inquest(trainer_, checkpoints_, devices_, *placement)
        .count_alarms(alarm.step, settings_.check, most, enough);
  };
  if (candidates.empty() || settings_.retests < Retest::kEnoughFailures ||
      alarms_in(trainer_.placement(), settings_.retests, Retest::kEnoughFailures) <
          Retest::kEnoughFailures)
    return false;
  for (const Node node : candidates) {
    if (alarms_in(placement_without({node}), 2 * settings_.retests, 1) > 0) continue;
    alarm.cleared_nodes = std::exchange(alarm.nodes, {node});
    alarm.finding.blame = {
        {trainer_.placement().ranks_on(node).back()},
        fmt::format("the alarm comes again with node {} and not in {} without it, which points to "
                    "that node or to the link that leaves it",
                    node, counted(2 * settings_.retests, "try", "tries"))};
    return true;
  }
  return false;
}

void Diagnoser::measure(const Alarm& alarm, Inquest& inquest, Diagnosis& diagnosis) const {
  if (may_retest()) diagnosis.retest = inquest.retest(alarm.step, settings_.retests);
  if (!ledger_.has(alarm.step)) return;
  const Retest retest = diagnosis.retest.value_or(Retest());
  diagnosis.walk = inquest.walk_back(
      ledger_, alarm.step, settings_.last_clean,
      {.seen = retest.runs, .fired = retest.failures, .check_every = settings_.check.every},
      settings_.risk_limit);
}

void Diagnoser::clear(Alarm& alarm, std::string reason, bool same_ranks, Diagnosis& diagnosis) {
  diagnosis.in_software = true;
  diagnosis.withdrawn = history_.clear(alarm, same_ranks);
  clear_hardware(alarm, std::move(reason));
}

}  // namespace ringfault
