#include "ringfault/recover/fault_history.hpp"

#include <algorithm>
#include <set>

#include "ringfault/recover/risk/alarm_share.hpp"

namespace ringfault {
namespace {

template <class Items>
bool overlap(const Items& some, const Items& others) {
  return std::ranges::find_first_of(some, others) != some.end();
}

// Two alarms can have one cause if they are in one rank's work, or have the same symptom.
bool is_alike(const FaultHistory::Sighting& sighting, const Alarm& alarm) {
  if (sighting.proven) return false;
  if (overlap(sighting.ranks, alarm.finding.blame.ranks)) return true;
  return sighting.check == alarm.check &&
         have_one_symptom({.tensors = sighting.tensors}, alarm.finding);
}

}  // namespace

bool FaultHistory::is_software(const Alarm& alarm) const {
  return std::ranges::any_of(state_.sightings, [&](const Sighting& sighting) {
    return sighting.in_software && is_alike(sighting, alarm);
  });
}

std::vector<Node> FaultHistory::other_nodes(const Alarm& alarm) const {
  std::set<Node> nodes;
  for (const Sighting& sighting : state_.sightings) {
    if (is_alike(sighting, alarm) && std::ranges::count(alarm.nodes, sighting.node) == 0)
      nodes.insert(sighting.node);
  }
  return {nodes.begin(), nodes.end()};
}

bool FaultHistory::stands_out(const Alarm& alarm, int nodes) const {
  if (alarm.nodes.size() != 1 || overlap(state_.followed_ranks, alarm.finding.blame.ranks))
    return false;
  std::int64_t all = 0, here = 0;
  for (const Sighting& sighting : state_.sightings) {
    if (!is_alike(sighting, alarm)) continue;
    ++all;
    here += sighting.node == alarm.nodes.front() ? 1 : 0;
  }
  return exceeds_its_share(here + 1, all + 1, nodes);
}

void FaultHistory::blame(const Alarm& alarm, bool proven) {
  add(alarm, {.stands = true, .proven = proven});
}

std::vector<Node> FaultHistory::clear(const Alarm& alarm, bool same_ranks) {
  std::set<Node> withdrawn;
  for (Sighting& sighting : state_.sightings) {
    if (!is_alike(sighting, alarm)) continue;
    const bool elsewhere = std::ranges::count(alarm.nodes, sighting.node) == 0;
    const bool in_its_ranks = overlap(sighting.ranks, alarm.finding.blame.ranks);
    same_ranks = same_ranks || (elsewhere && in_its_ranks);
    // A node that was blamed for standing out is cleared only by its own ranks' work elsewhere.
    if (sighting.in_software && !in_its_ranks) continue;
    sighting.in_software = true;
    if (std::exchange(sighting.stands, false)) withdrawn.insert(sighting.node);
  }
  for (const Rank rank : same_ranks ? alarm.finding.blame.ranks : std::vector<Rank>()) {
    if (std::ranges::count(state_.followed_ranks, rank) == 0) state_.followed_ranks.push_back(rank);
  }
  add(alarm, {.in_software = true});
  return {withdrawn.begin(), withdrawn.end()};
}

void FaultHistory::add(const Alarm& alarm, Sighting sighting) {
  sighting.in_software = sighting.in_software || (!sighting.proven && is_software(alarm));
  sighting.check = alarm.check;
  sighting.tensors = alarm.finding.tensors;
  sighting.ranks = alarm.finding.blame.ranks;
  for (const Node node : alarm.nodes) {
    sighting.node = node;
    state_.sightings.push_back(sighting);
  }
}

}  // namespace ringfault
