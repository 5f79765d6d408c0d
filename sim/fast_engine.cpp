#include "ringfault/sim/fast_engine.hpp"

#include <algorithm>

namespace ringfault::sim {
namespace {

constexpr double kSame = 1 - 1e-9;

// Of one chunk on each hop, with all hops sending at once.
std::vector<double> costs_in_lockstep(const Flows& flows, int& sharers) {
  std::vector<int> loads(flows.capacities.size());
  for (const Route& route : flows.routes) {
    for (const int resource : route.resources) {
      if (resource != Route::kNone) ++loads[resource];
    }
  }
  std::vector<double> costs;
  costs.reserve(flows.routes.size());
  for (const Route& route : flows.routes) {
    double alone = 0;
    double shared = 0;
    int most = 1;
    for (const int resource : route.resources) {
      if (resource == Route::kNone) break;
      alone = std::max(alone, 1 / flows.capacities[resource]);
      shared = std::max(shared, loads[resource] / flows.capacities[resource]);
      most = std::max(most, loads[resource]);
    }
    if (alone < shared * kSame) sharers = std::max(sharers, most);
    costs.push_back(route.latency + shared);
  }
  return costs;
}

}  // namespace

FastEngine::FastEngine(const Flows& flows, std::span<const int> stalling)
    : ring_length_(flows.ring_length) {
  const std::vector<double> costs = costs_in_lockstep(flows, sharers_);
  const auto [least, most] = std::ranges::minmax(costs);
  clean_seconds_ = static_cast<double>(flows.ring_steps) * most;
  // Flows of one cost that never stall stay in lockstep. Others take over each other's bandwidth.
  if (sharers_ > 1 && (!stalling.empty() || (flows.ring_steps > 1 && least < most * kSame))) {
    obstacle_ = "rings contend for a NIC or an uplink, and do not stay in step";
  }
  if (stalling.empty()) return;
  std::vector<double> slack(costs.size() + 1);
  for (std::size_t hop = 0; hop < costs.size(); ++hop)
    slack[hop + 1] = slack[hop] + (most - costs[hop]);
  for (const int hop : stalling) {
    if (obstacle_.empty() && costs[hop] < most * kSame) {
      obstacle_ =
          "a degraded link is not among the slowest of its ring, as where NVLink or an uplink is "
          "slower";
    }
    const int first = hop - hop % ring_length_;
    links_[hop] = {slack[hop] - slack[first], slack[first + ring_length_] - slack[first]};
  }
}

double FastEngine::seconds(std::span<Stall> stalls) {
  const auto ring_of = [this](const Stall& stall) { return stall.hop / ring_length_; };
  std::ranges::sort(stalls, {}, &Stall::hop);
  double delay = 0;
  while (!stalls.empty()) {
    const auto end = std::ranges::upper_bound(stalls, ring_of(stalls.front()), {}, ring_of);
    const std::span<Stall> ring(stalls.begin(), end);
    std::ranges::sort(ring, {}, &Stall::ring_step);
    delay = std::max(delay, heaviest_chain(ring));
    stalls = stalls.subspan(ring.size());
  }
  return clean_seconds_ + delay;
}

double FastEngine::heaviest_chain(std::span<const Stall> stalls) {
  double heaviest = 0;
  for (const Stall& stall : stalls) {
    Link& here = links_.at(stall.hop);
    double before = 0;
    for (const auto& [hop, there] : struck_) {
      const bool wraps = hop > stall.hop;
      const std::int64_t latest = stall.ring_step - (stall.hop - hop + (wraps ? ring_length_ : 0));
      const auto after = std::ranges::upper_bound(there->chains, latest, {},
                                                  [](const auto& chain) { return chain.first; });
      if (after == there->chains.begin()) continue;
      const double absorbed =
          here.slack_before - there->slack_before + (wraps ? here.ring_slack : 0);
      before = std::max(before, std::prev(after)->second - absorbed);
    }
    if (here.chains.empty()) struck_.emplace_back(stall.hop, &here);
    here.chains.emplace_back(stall.ring_step, before + stall.seconds);
    heaviest = std::max(heaviest, before + stall.seconds);
  }
  for (const auto& [hop, link] : struck_) link->chains.clear();
  struck_.clear();
  return heaviest;
}

}  // namespace ringfault::sim
