#include "ringfault/sim/mapping.hpp"

#include <fmt/core.h>

#include <numeric>

#include "ringfault/core/random.hpp"

namespace ringfault::sim {

Mapping::Mapping(const Table& sim, ClusterShape cluster, std::uint64_t seed)
    : width_(cluster.gpus_per_node), by_place_(cluster.ranks()) {
  std::vector<int> filled(cluster.nodes);
  std::vector<int> place_of(cluster.nodes);
  int places = 0;
  for (const Node node : read_nodes(sim, cluster, seed)) {
    if (filled[node] == width_) {
      sim.fail("mapping", fmt::format("puts more than cluster.gpus_per_node = {} ranks on node {}",
                                      width_, node));
    }
    if (filled[node] == 0) place_of[node] = places++;
    by_place_[slot_of_.emplace_back(place_of[node] * width_ + filled[node])] =
        static_cast<Rank>(gpus_.size());
    gpus_.push_back({node, filled[node]++});
  }
}

std::vector<Node> Mapping::read_nodes(const Table& sim, ClusterShape cluster, std::uint64_t seed) {
  std::vector<Node> nodes(cluster.nodes);
  std::iota(nodes.begin(), nodes.end(), 0);
  if (sim.has("mapping") && !sim.has_text("mapping")) {
    name_ = "listed";
    const std::vector<std::int64_t> listed = sim.integers("mapping", {0, cluster.nodes - 1});
    nodes.assign(listed.begin(), listed.end());
    if (std::ssize(nodes) == cluster.ranks()) return nodes;
    if (std::ssize(nodes) != cluster.nodes) {
      sim.fail("mapping", fmt::format("has {} entries, for {} ranks on {} nodes", nodes.size(),
                                      cluster.ranks(), cluster.nodes));
    }
  } else {
    const std::vector<std::string> names{"block", "cyclic", "random"};
    name_ = names[sim.choice("mapping", "block", names)];
  }
  const RandomStream random(seed, Purpose::mapping);
  for (int i = cluster.nodes - 1; i > 0 && name_ == "random"; --i) {
    std::swap(nodes[i], nodes[random.below(i + 1, {.index = i})]);
  }
  std::vector<Node> by_rank(cluster.ranks());
  for (Rank rank = 0; rank < cluster.ranks(); ++rank) {
    by_rank[rank] = nodes[name_ == "cyclic" ? rank % cluster.nodes : rank / width_];
  }
  return by_rank;
}

}  // namespace ringfault::sim
