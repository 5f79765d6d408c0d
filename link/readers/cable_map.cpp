#include "ringfault/link/readers/cable_map.hpp"

#include <algorithm>
#include <set>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/input/tokens.hpp"

namespace ringfault::readers {
namespace {

// Without its domain, but an address is whole.
std::string short_host(const std::string& host) {
  return lowercase(host.empty() || is_digit(host[0]) ? host : host.substr(0, host.find('.')));
}

std::string map_key(const std::string& host, const std::string& device) {
  return short_host(host) + ":" + lowercase(unabbreviated(device));
}

void add_ranks(std::vector<int>& ranks, const std::vector<int>& more) {
  for (const int rank : more) {
    if (std::ranges::find(ranks, rank) == ranks.end()) ranks.push_back(rank);
  }
}

void place_ranks(const MapRow& row, Port& port, std::vector<Run>& runs) {
  if (row.run.empty()) add_ranks(port.ranks, row.ranks);
  for (Run& run : runs) {
    if (run.simulated || !has(run.name, row.run)) continue;
    for (const int rank : row.ranks) run.placements.push_back({rank, port.name});
  }
}

// Two ports on one cable are each other's peers. More are a breakout's, whose pairs are unknown.
std::vector<MapRow> with_cables_joined(std::vector<MapRow> map) {
  std::map<std::string, std::set<PortName>> ends;
  for (const MapRow& row : map) {
    for (const PortName* end : {&row.port, &row.peer}) {
      if (!row.cable.empty() && !end->device.empty()) ends[row.cable].insert(*end);
    }
  }
  for (MapRow& row : map) {
    const std::set<PortName>& both = ends[row.cable];
    if (both.size() == 2 && row.peer.whole().empty() && !row.port.device.empty())
      row.peer = row.port == *both.begin() ? *both.rbegin() : *both.begin();
  }
  return map;
}

}  // namespace

void rename_by_map(const std::vector<MapRow>& map, std::deque<PortBuilder>& ports) {
  std::map<std::string, std::set<PortName>> meant;
  for (const MapRow& row : map) {
    const auto add = [&](const PortName& name, const std::string& device) {
      if (device.empty()) return;
      meant[map_key(name.host, device)].insert(name);
      meant[map_key("", device)].insert(name);
    };
    add(row.port, row.port.device);
    add(row.port, row.alias);
    add(row.peer, row.peer.device);
    for (const PortName& other : row.other_names) {
      if (!other.host.empty()) meant[map_key(other.host, other.device)].insert(row.port);
    }
  }
  for (PortBuilder& port : ports) {
    // A file that names no host may be named after it, or lie in a folder that is.
    const std::string folder = std::filesystem::path(port.folder).filename();
    for (const std::string& host : port.name.host.empty()
                                       ? std::vector<std::string>{port.machine, folder, ""}
                                       : std::vector{port.name.host}) {
      const auto found = meant.find(map_key(host, port.name.device));
      if (found == meant.end() || found->second.size() != 1) continue;
      port.name = *found->second.begin();
      port.named = port.is_in_map = true;
      break;
    }
  }
}

void apply_map(const std::vector<MapRow>& map, Evidence& evidence) {
  if (map.empty()) return;
  std::map<std::string, Port*> by_name;
  std::multimap<std::string, Port*> by_host;
  for (Port& port : evidence.ports) {
    by_name[map_key(port.host, port.device)] = &port;
    by_host.emplace(short_host(port.host), &port);
  }
  const auto find = [&](const PortName& name) {
    auto found = by_name.find(map_key(name.host, name.device));
    if (found == by_name.end()) found = by_name.find(map_key(name.host, name.device + "/1"));
    return found == by_name.end() ? nullptr : found->second;
  };
  std::set<const Port*> mapped, ranked;
  for (const MapRow& row : with_cables_joined(map)) {
    const auto [first, last] = by_host.equal_range(short_host(row.port.host));
    for (auto entry = first; row.port.device.empty() && entry != last; ++entry) {
      place_ranks(row, *entry->second, evidence.runs);
      mapped.insert(entry->second);
      ranked.insert(entry->second);
    }
    Port *near = find(row.port), *far = find(row.peer);
    const auto connect = [&](Port* port, const Port* other, const PortName& other_name) {
      if (port == nullptr) return;
      mapped.insert(port);
      if (!row.cable.empty()) port->cable = row.cable;
      if (other_name.device.empty()) return;
      const std::string peer = other != nullptr ? other->name : other_name.whole();
      if (!port->peer.empty() && port->peer != peer)
        evidence.notes.push_back("the map connects " + port->name + " to both " + port->peer +
                                 " and " + peer + "; the last counts");
      port->peer = peer;
    };
    if (near != nullptr && !row.ranks.empty() && ranked.insert(near).second && row.run.empty())
      near->ranks.clear();
    connect(near, far, row.peer);
    connect(far, near, row.port);
    if (near != nullptr) place_ranks(row, *near, evidence.runs);
    if (far != nullptr && !row.ranks.empty()) far->peer_has_ranks = true;
  }
  std::vector<std::string> missing;
  for (const Port& port : evidence.ports) {
    if (!mapped.contains(&port)) missing.push_back(port.name);
  }
  if (!missing.empty()) evidence.notes.push_back("the map does not have " + listed(missing));
}

}  // namespace ringfault::readers
