#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ringfault/link/model/network.hpp"
#include "ringfault/sim/flows.hpp"
#include "ringfault/sim/mapping.hpp"

namespace ringfault::sim {

enum class Collective : std::uint8_t { ring, rails, hierarchical };

struct Phase {
  enum class Shape : std::uint8_t {
    // One ring of all ranks, all over the network.
    flat,
    // For each NIC of a node, a ring of all ranks that crosses a node by NVLink.
    rails,
    within_nodes,
    across_nodes,
    // No ring: every rank sends once, to the rank `distance` further on.
    shift,
  };

  Shape shape = Shape::flat;
  std::int64_t ring_steps = 0;
  // Of payload.
  double chunk_bytes = 0;
  int distance = 0;

  bool operator==(const Phase&) const = default;
};

struct Hop {
  Rank from = 0, to = 0;
  bool over_nvlink = false;
};

// The cluster's wiring, and how a collective runs over it.
class Topology {
 public:
  explicit Topology(const Table& root, std::uint64_t seed);

  ClusterShape cluster() const { return cluster_; }
  const link::Network& network() const { return network_; }
  Collective collective() const { return collective_; }
  std::string collective_name() const;
  std::string fabric_name() const;
  const Mapping& mapping() const { return mapping_; }

  // In order; none for one rank.
  std::vector<Phase> all_reduce(double bytes) const;
  // Everybody gets everybody's bytes, in log2(ranks) rounds.
  std::vector<Phase> all_gather(double bytes_each) const;
  std::vector<Phase> to_next_node(double bytes) const;

  int hops(const Phase& phase) const;
  Hop hop(const Phase& phase, int index) const;
  Flows flows(const Phase& phase) const;

  // A NIC serves neighbouring GPUs of its node. Its *port* is the lowest of their ranks.
  Rank port_of(Rank rank) const;
  int gpus_per_nic() const { return cluster_.gpus_per_node / nics_per_node_; }
  // By port: the port that its all-reduce traffic goes to, or -1 if it sends none.
  std::vector<Rank> peers() const;

 private:
  int ring_length(const Phase& phase) const;
  int nic_of(Rank rank) const;

  ClusterShape cluster_;
  link::Network network_;
  Collective collective_;
  Mapping mapping_;
  int nics_per_node_;
  double nvlink_rate_ = 0;
  Duration nvlink_latency_{0};
  // Nothing on one switch.
  std::optional<int> nodes_per_leaf_;
  double oversubscription_ = 1;
};

}  // namespace ringfault::sim
