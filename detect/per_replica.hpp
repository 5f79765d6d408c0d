#pragma once

#include <optional>
#include <vector>

#include "ringfault/train/trainer.hpp"

namespace ringfault {

// A check's own state for each replica, made when it is first needed, and again on a spare. Its
// tensors come from Replica::allocate, and go with the replica. Each rank's thread may use its own.
template <class State>
class PerReplica {
 public:
  explicit PerReplica(const Trainer& trainer)
      : trainer_(trainer), slots_(trainer.placement().ranks()) {}

  State& of(Replica& replica, Rank holder) {
    const Gpu gpu = trainer_.placement().gpus()[holder];
    auto& slot = slots_[holder];
    if (!slot || slot->first != gpu) slot.emplace(gpu, State(replica, trainer_.plan()));
    return slot->second;
  }

 private:
  const Trainer& trainer_;
  std::vector<std::optional<std::pair<Gpu, State>>> slots_;
};

}  // namespace ringfault
