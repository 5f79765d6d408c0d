#pragma once

#include <vector>

#include "ringfault/detect/scoring/copies.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// On the weights and the optimizer's state together.
inline Vote vote_on_state(Trainer& trainer) {
  std::vector<std::uint64_t> fingerprints;
  trainer.gather(fingerprints,
                 [](Replica& replica, Rank /*rank*/) { return replica.state_fingerprint(); });
  return vote_among(trainer.placement(), fingerprints);
}

inline Vote vote_on_reduced(const Trainer& trainer) {
  std::vector<std::uint64_t> copies;
  for (const Readings& readings : trainer.readings())
    copies.push_back(readings.gradient.fingerprint);
  return vote_among(trainer.placement(), copies);
}

}  // namespace ringfault
