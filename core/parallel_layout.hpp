#pragma once

#include <vector>

#include "ringfault/core/ids.hpp"

namespace ringfault {

// How a job divides its model and its work among its ranks. It answers two questions for a rank:
// who holds a copy of its shard, and who can recompute its work.
class ParallelLayout {
 public:
  // The model is cut into `shards`, and consecutive ranks hold consecutive shards. With one shard,
  // every rank is a replica, as in DDP.
  ParallelLayout(int ranks, int gpus_per_node, int shards)
      : ranks_(ranks), gpus_per_node_(gpus_per_node), shards_(shards) {}

  int shards() const { return shards_; }
  // The lowest rank that holds the same shard as this rank.
  Rank first_holder(Rank rank) const { return rank % shards_; }
  // All ranks that hold the same shard as this rank, in order.
  std::vector<Rank> holders_with(Rank rank) const {
    std::vector<Rank> holders;
    for (Rank holder = first_holder(rank); holder < ranks_; holder += shards_)
      holders.push_back(holder);
    return holders;
  }

  // A rank can recompute another's micro-batch only if it holds the whole model.
  bool can_recompute() const { return shards_ == 1; }
  // The rank that recomputes the owner's work `distance` nodes further along the ring. It has the
  // owner's local index. A negative distance leads from the recomputing rank back to the owner.
  Rank recomputer_of(Rank owner, int distance) const {
    const int nodes = ranks_ / gpus_per_node_;
    return (owner + (distance % nodes + nodes) % nodes * gpus_per_node_) % ranks_;
  }

 private:
  int ranks_, gpus_per_node_, shards_;
};

}  // namespace ringfault
