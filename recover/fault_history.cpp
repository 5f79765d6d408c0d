#include "ringfault/recover/fault_history.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "ringfault/recover/policy/alarm_share.hpp"

namespace ringfault {
namespace {

using Sighting = FaultHistory::Sighting;

template <class Items>
bool overlap(const Items& some, const Items& others) {
  return std::ranges::find_first_of(some, others) != some.end();
}

// Two alarms can have one cause if they are in one rank's work, or name a common tensor. If one
// names no tensor, they must come from one check.
bool is_alike(const Sighting& sighting, const Alarm& alarm) {
  const Finding& finding = alarm.finding;
  if (sighting.proven) return false;
  if (overlap(sighting.ranks, finding.blame.ranks)) return true;
  if (sighting.tensors.empty() || finding.tensors.empty()) return sighting.check == alarm.check;
  return overlap(sighting.tensors, finding.tensors);
}

}  // namespace

bool FaultHistory::has_seen(const Alarm& alarm) const {
  return std::ranges::any_of(state_.sightings,
                             [&](const Sighting& sighting) { return is_alike(sighting, alarm); });
}

bool FaultHistory::is_software(const Alarm& alarm) const {
  return std::ranges::any_of(state_.sightings, [&](const Sighting& sighting) {
    return sighting.in_software && is_alike(sighting, alarm);
  });
}

std::vector<Node> FaultHistory::other_nodes(const Alarm& alarm) const {
  std::set<Node> nodes;
  for (const Sighting& sighting : state_.sightings) {
    // A node whose blame stands has left, so its number is another machine's since a restart.
    if (is_alike(sighting, alarm) &&
        (sighting.stands || std::ranges::count(alarm.nodes, sighting.node) == 0))
      nodes.insert(sighting.node);
  }
  nodes.erase(kNobody);
  return {nodes.begin(), nodes.end()};
}

std::vector<Node> FaultHistory::blamed_nodes(const Alarm& alarm) const {
  std::set<Node> nodes;
  for (const Sighting& sighting : state_.sightings) {
    if (sighting.stands && is_alike(sighting, alarm)) nodes.insert(sighting.node);
  }
  return {nodes.begin(), nodes.end()};
}

// This only decides whether a retest is worth its time, so it need not be strict.
bool FaultHistory::stands_out(const Alarm& alarm, Node node, int nodes) const {
  constexpr double kChance = 0.05;
  std::int64_t all = 0, here = 0, when_retested = 1;
  for (const Sighting& sighting : state_.sightings) {
    if (!is_alike(sighting, alarm) || sighting.node == kNobody) continue;
    ++all;
    if (sighting.node != node) continue;
    ++here;
    if (sighting.retested) when_retested = here;
  }
  return here >= 2 * when_retested && binomial_tail(here + 1, all + 1, 1.0 / nodes) < kChance;
}

void FaultHistory::add(const Alarm& alarm, Sighting sighting) {
  sighting.check = alarm.check;
  sighting.tensors = alarm.finding.tensors;
  sighting.step = alarm.step;
  state_.sightings.push_back(std::move(sighting));
}

void FaultHistory::keep(Node node) {
  for (Sighting& sighting : state_.sightings)
    sighting.stands = sighting.stands && sighting.node != node;
}

void FaultHistory::prove(const Alarm& alarm, Node node) {
  for (Sighting& sighting : state_.sightings) {
    if (sighting.stands && sighting.node == node && is_alike(sighting, alarm))
      sighting.proven = true;
  }
}

std::vector<Withdrawal> FaultHistory::withdraw(const Alarm& alarm, bool in_software) {
  std::vector<Withdrawal> withdrawn;
  for (Sighting& sighting : state_.sightings) {
    if (!is_alike(sighting, alarm) ||
        !(in_software || overlap(sighting.ranks, alarm.finding.blame.ranks)))
      continue;
    sighting.in_software = sighting.in_software || in_software;
    if (std::exchange(sighting.stands, false)) withdrawn.push_back({sighting.node, sighting.step});
  }
  return withdrawn;
}

}  // namespace ringfault
