#pragma once

#include <vector>

#include "ringfault/core/ids.hpp"
#include "ringfault/core/parallel_layout.hpp"
#include "ringfault/core/scenario/table.hpp"

namespace ringfault {

struct ClusterShape {
  int nodes = 4;
  int gpus_per_node = 1;
  int spare_nodes = 1;

  static ClusterShape read(const Table& cluster);
  int ranks() const { return nodes * gpus_per_node; }
  // With those of the spares.
  int gpus() const { return (nodes + spare_nodes) * gpus_per_node; }
  Gpu first_gpu_of(Rank rank) const { return {rank / gpus_per_node, rank % gpus_per_node}; }
};

// Which GPU holds which rank. A spare takes the place in the ring of the node that it replaces.
class Placement {
 public:
  // See ParallelLayout for `first_holders`.
  explicit Placement(ClusterShape shape, std::vector<Rank> first_holders = {});

  ParallelLayout layout() const { return {ranks(), shape_.gpus_per_node, first_holders_}; }
  int ranks() const { return shape_.ranks(); }
  int nodes() const { return shape_.nodes; }
  int spares_left() const { return static_cast<int>(spares_.size()); }
  // In the order in which they are used.
  const std::vector<Node>& spares() const { return spares_; }

  // By rank.
  const std::vector<Gpu>& gpus() const { return gpus_; }
  Node node_of(Rank rank) const { return gpus_[rank].node; }
  std::vector<Rank> ranks_on(Node node) const;
  // Whether the node holds ranks, or is a spare.
  bool has(Node node) const;
  // Sorted, each once.
  std::vector<Node> nodes_of(const std::vector<Rank>& ranks) const;

  // Takes the node out, and returns the spare that now holds its ranks.
  Node replace(Node node);
  // Makes a node that was taken out the last of the spares. Nothing changes if it is in the job.
  void give_back(Node node);
  // For a test of a node: it takes these ranks, which were one node's.
  void move_ranks(const std::vector<Rank>& ranks, Node node);
  // Takes it out without a spare. The ranks behind it move up.
  void remove(Node node);
  // Makes their ranks guests on the other nodes, which must exist. A guest shares a GPU, and has a
  // name of its own: that GPU's, with a local index past the node's.
  void double_up(const std::vector<Node>& nodes);

 private:
  ClusterShape shape_;
  std::vector<Rank> first_holders_;
  std::vector<Node> spares_;
  std::vector<Gpu> gpus_;
};

}  // namespace ringfault
