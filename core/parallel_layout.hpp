#pragma once

#include <span>
#include <vector>

#include "ringfault/core/ids.hpp"

namespace ringfault {

// How a job divides its model and its work among its ranks. It answers two questions for a rank:
// who holds a copy of its shard, and who can recompute its work.
class ParallelLayout {
 public:
  // `first_holders` has, by rank, the lowest rank that holds the same shard of the model. If it is
  // empty, every rank is a replica, as in DDP. It must outlive the layout.
  ParallelLayout(int ranks, int gpus_per_node, std::span<const Rank> first_holders)
      : ranks_(ranks), gpus_per_node_(gpus_per_node), first_holders_(first_holders) {}

  Rank first_holder(Rank rank) const { return first_holders_.empty() ? 0 : first_holders_[rank]; }
  // All ranks that hold the same shard as this rank, in order.
  std::vector<Rank> holders_with(Rank rank) const {
    std::vector<Rank> holders;
    for (Rank holder = first_holder(rank); holder < ranks_; ++holder) {
      if (first_holder(holder) == first_holder(rank)) holders.push_back(holder);
    }
    return holders;
  }
  bool is_sharded() const { return std::ssize(holders_with(0)) < ranks_; }

  // The rank that recomputes the owner's work `distance` nodes further along the ring. It has the
  // owner's local index. A negative distance leads from the recomputing rank back to the owner.
  Rank recomputer_of(Rank owner, int distance) const {
    const int nodes = ranks_ / gpus_per_node_;
    return (owner + (distance % nodes + nodes) % nodes * gpus_per_node_) % ranks_;
  }

 private:
  int ranks_, gpus_per_node_;
  std::span<const Rank> first_holders_;
};

}  // namespace ringfault
