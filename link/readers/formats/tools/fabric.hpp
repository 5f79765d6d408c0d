#pragma once

#include "ringfault/link/readers/input/pattern.hpp"
#include "ringfault/link/readers/scan.hpp"

namespace ringfault::readers {

// The bits a second that one lane of InfiniBand carries at "EDR", or at "25.78125 Gbps". 0 if the
// text is neither.
double infiniband_lane_rate(std::string_view text);
// Tells the snapshot the width of an InfiniBand link.
void put_infiniband_width(Snapshot& snapshot, double lanes);

// A port, as far as one of InfiniBand's tools names it.
struct FabricPort {
  // The node's description, or its name in ibdiagnet, as in "gpu7/mlx5_0/P1".
  std::string node, path;
  std::string guid, lid, number;
};

// Names the ports of an InfiniBand fabric, and puts its links into the map.
class Fabric {
 public:
  explicit Fabric(Scan& scan) : scan_(scan) {}

  // "gpu7:mlx5_0" or "leaf1:5". A node without a name of its own is known by its GUID or its LID.
  PortName name_of(const FabricPort& port);
  // The line has `lanes`, `rate`, `peer_node`, `peer_lid` and `peer_number`, or else all that in
  // `cable`, as iblinkinfo prints it. Returns false if that text is not understood.
  bool add_link(const FabricPort& port, const Match& line);

 private:
  MapRow row_of(const FabricPort& port);

  Scan& scan_;
  // The GUID or LID with which each name was first seen.
  std::map<std::string, std::string> owners_;
};

}  // namespace ringfault::readers
