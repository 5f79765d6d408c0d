#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ringfault/train/trainer.hpp"

namespace ringfault {

enum class Damage : std::uint8_t { none, benign, harmful, fatal };

// By the value of Damage.
const std::vector<std::string>& damage_names();
const std::string& name_of(Damage damage);

// What a run ended with.
struct FinalState {
  // Of all ranks' weights, and of all ranks' optimizer state.
  std::uint64_t fingerprint = 0;
  std::uint64_t optimizer_fingerprint = 0;
  bool replicas_agree = true;
  bool finite = true;
  // Of the worst replica.
  double held_out_loss = 0;

  static FinalState of(Trainer& trainer);
};

// For a run that reached its last step. `tolerance` is relative to the fault-free held-out loss.
Damage judge_damage(const FinalState& run, const FinalState& fault_free, double tolerance);

}  // namespace ringfault
