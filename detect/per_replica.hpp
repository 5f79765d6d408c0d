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

  // A state is made from the replica, the training's configuration and `more`.
  template <class... More>
  State& of(Replica& replica, Rank holder, const More&... more) {
    auto& slot = slots_[holder];
    if (!slot || slot->first != replica.serial)
      slot.emplace(replica.serial, State(replica, trainer_.config(), more...));
    return slot->second;
  }

 private:
  const Trainer& trainer_;
  std::vector<std::optional<std::pair<std::int64_t, State>>> slots_;
};

}  // namespace ringfault
