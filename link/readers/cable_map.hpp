#pragma once

#include <deque>

#include "ringfault/link/readers/evidence.hpp"
#include "ringfault/link/readers/port_builder.hpp"

namespace ringfault::readers {

struct MapRow {
  // Without a device, the ranks are those of all of the host's ports.
  PortName port;
  // The same port's other name, such as its RDMA device's.
  std::string alias;
  PortName peer;
  std::string cable;
  std::vector<int> ranks;
  // If the ranks are those of one run only: part of its name.
  std::string run;
  // InfiniBand's tools also know the port by a LID or a GUID in place of its host.
  std::vector<PortName> other_names;
};

// Gives ports the hosts and names that the map has for them.
void rename_by_map(const std::vector<MapRow>& map, std::deque<PortBuilder>& ports);
// Fills in peers, cables, ranks and placements.
void apply_map(const std::vector<MapRow>& map, Evidence& evidence);

}  // namespace ringfault::readers
