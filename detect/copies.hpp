#pragma once

#include <vector>

#include "ringfault/detect/vote/copies.hpp"
#include "ringfault/train/trainer.hpp"

namespace ringfault {

// On the weights and the optimizer's state together.
inline Vote vote_on_state(Trainer& trainer) {
  return vote_among(trainer.placement(), trainer.state_fingerprints());
}

inline Vote vote_on_reduced(const Trainer& trainer) {
  std::vector<std::uint64_t> copies;
  for (const Readings& readings : trainer.readings())
    copies.push_back(readings.gradient.fingerprint);
  return vote_among(trainer.placement(), copies);
}

}  // namespace ringfault
