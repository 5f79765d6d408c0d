#include "ringfault/recover/fault_history.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "ringfault/recover/policy/alarm_share.hpp"

namespace ringfault {
namespace {

using Occurrence = FaultHistory::Occurrence;

template <class Items>
bool overlap(const Items& some, const Items& others) {
  return std::ranges::find_first_of(some, others) != some.end();
}

// Two alarms can have one cause if they are in one rank's work, or name a common tensor. If one
// names no tensor, they must come from one check.
bool is_alike(const Occurrence& occurrence, const Alarm& alarm) {
  const Finding& finding = alarm.finding;
  if (occurrence.proven) return false;
  if (overlap(occurrence.ranks, finding.blame.ranks)) return true;
  if (occurrence.tensors.empty() || finding.tensors.empty()) return occurrence.check == alarm.check;
  return overlap(occurrence.tensors, finding.tensors);
}

}  // namespace

bool FaultHistory::has_seen(const Alarm& alarm) const {
  return std::ranges::any_of(state_.occurrences, [&](const Occurrence& occurrence) {
    return is_alike(occurrence, alarm);
  });
}

bool FaultHistory::is_software(const Alarm& alarm) const {
  return std::ranges::any_of(state_.occurrences, [&](const Occurrence& occurrence) {
    return occurrence.in_software && is_alike(occurrence, alarm);
  });
}

std::vector<Node> FaultHistory::other_nodes(const Alarm& alarm) const {
  std::set<Node> nodes;
  for (const Occurrence& occurrence : state_.occurrences) {
    // A node whose blame stands has left, so its number is another machine's since a restart.
    if (is_alike(occurrence, alarm) &&
        (occurrence.stands || std::ranges::count(alarm.nodes, occurrence.node) == 0))
      nodes.insert(occurrence.node);
  }
  nodes.erase(kNobody);
  return {nodes.begin(), nodes.end()};
}

std::vector<Node> FaultHistory::blamed_nodes(const Alarm& alarm) const {
  std::set<Node> nodes;
  for (const Occurrence& occurrence : state_.occurrences) {
    if (occurrence.stands && is_alike(occurrence, alarm)) nodes.insert(occurrence.node);
  }
  return {nodes.begin(), nodes.end()};
}

// It is asked at every alarm of a race, and a retest against a sound spare would then confirm it.
bool FaultHistory::stands_out(const Alarm& alarm, Node node, int nodes) const {
  constexpr double kChance = 0.001;
  std::int64_t all = 0, here = 0, when_retested = 1;
  for (const Occurrence& occurrence : state_.occurrences) {
    if (!is_alike(occurrence, alarm) || occurrence.node == kNobody) continue;
    ++all;
    if (occurrence.node != node) continue;
    ++here;
    if (occurrence.retested) when_retested = here;
  }
  return here >= 2 * when_retested && binomial_tail(here + 1, all + 1, 1.0 / nodes) < kChance;
}

bool FaultHistory::has_shown_elsewhere(const std::vector<Rank>& ranks, Node node) const {
  return std::ranges::any_of(state_.occurrences, [&](const Occurrence& occurrence) {
    return occurrence.node != node && overlap(occurrence.ranks, ranks);
  });
}

void FaultHistory::add(const Alarm& alarm, Occurrence occurrence) {
  occurrence.check = alarm.check;
  occurrence.tensors = alarm.finding.tensors;
  occurrence.step = alarm.step;
  state_.occurrences.push_back(std::move(occurrence));
}

void FaultHistory::keep(Node node) {
  for (Occurrence& occurrence : state_.occurrences)
    occurrence.stands = occurrence.stands && occurrence.node != node;
}

void FaultHistory::prove(const Alarm& alarm, Node node) {
  for (Occurrence& occurrence : state_.occurrences) {
    if (occurrence.stands && occurrence.node == node && is_alike(occurrence, alarm))
      occurrence.proven = true;
  }
}

std::vector<Withdrawal> FaultHistory::withdraw(const Alarm& alarm, bool in_software) {
  std::vector<Withdrawal> withdrawn;
  for (Occurrence& occurrence : state_.occurrences) {
    // A node that stood out was blamed although other nodes err too. Only its own ranks clear it.
    const bool stood_out = occurrence.stands && occurrence.retested;
    if (!is_alike(occurrence, alarm) ||
        !((in_software && !stood_out) || overlap(occurrence.ranks, alarm.finding.blame.ranks)))
      continue;
    occurrence.in_software = occurrence.in_software || in_software;
    if (std::exchange(occurrence.stands, false))
      withdrawn.push_back({occurrence.node, occurrence.step});
  }
  return withdrawn;
}

}  // namespace ringfault
