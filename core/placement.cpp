#include "ringfault/core/placement.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "ringfault/core/error.hpp"

namespace ringfault {

ClusterShape ClusterShape::read(const Table& cluster) {
  constexpr int kMostNodes = 1'000'000;
  return {.nodes = static_cast<int>(cluster.integer("nodes", 4, {1, kMostNodes})),
          .gpus_per_node = static_cast<int>(cluster.integer("gpus_per_node", 1, {1, 1024})),
          .spare_nodes = static_cast<int>(cluster.integer("spare_nodes", 1, {0, 1024}))};
}

Placement::Placement(ClusterShape shape, std::vector<Rank> first_holders)
    : shape_(shape), first_holders_(std::move(first_holders)), spares_(shape.spare_nodes) {
  std::iota(spares_.begin(), spares_.end(), shape.nodes);
  for (Rank rank = 0; rank < shape.ranks(); ++rank) {
    gpus_.push_back(shape.first_gpu_of(rank));
  }
}

std::vector<Rank> Placement::ranks_on(Node node) const {
  std::vector<Rank> held;
  for (Rank rank = 0; rank < ranks(); ++rank) {
    if (node_of(rank) == node) held.push_back(rank);
  }
  return held;
}

std::vector<Node> Placement::nodes_of(const std::vector<Rank>& ranks) const {
  std::set<Node> nodes;
  for (const Rank rank : ranks) nodes.insert(node_of(rank));
  return {nodes.begin(), nodes.end()};
}

Node Placement::replace(Node node) {
  const std::vector<Rank> held = ranks_on(node);
  invariant(spares_left() > 0 && !held.empty(), "a working node is replaced by a spare");
  const Node spare = spares_.front();
  spares_.erase(spares_.begin());
  for (const Rank rank : held) gpus_[rank].node = spare;
  return spare;
}

bool Placement::has(Node node) const {
  return std::ranges::count(gpus_, node, &Gpu::node) > 0 || std::ranges::count(spares_, node) > 0;
}

void Placement::give_back(Node node) {
  if (!has(node)) spares_.push_back(node);
}

void Placement::move_ranks(const std::vector<Rank>& ranks, Node node) {
  for (const Rank rank : ranks) gpus_[rank] = {node, rank % shape_.gpus_per_node};
}

void Placement::remove(Node node) {
  const auto removed = std::erase_if(gpus_, [&](Gpu gpu) { return gpu.node == node; });
  invariant(removed > 0 && --shape_.nodes > 0, "a working node is removed, and not the last");
}

void Placement::double_up(const std::vector<Node>& nodes) {
  std::vector<Node> hosts;
  for (Rank rank = 0; rank < ranks(); rank += shape_.gpus_per_node) {
    if (std::ranges::count(nodes, node_of(rank)) == 0) hosts.push_back(node_of(rank));
  }
  invariant(!hosts.empty(), "some node can take guests");
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const auto earlier_guests = static_cast<int>(i / hosts.size());
    for (const Rank rank : ranks_on(nodes[i])) {
      gpus_[rank] = {hosts[i % hosts.size()],
                     gpus_[rank].local_index + (1 + earlier_guests) * shape_.gpus_per_node};
    }
  }
}

}  // namespace ringfault
