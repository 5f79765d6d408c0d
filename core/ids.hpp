#pragma once

#include <cstdint>

namespace ringfault {

// Counts from 1. Step 0 is the state before training.
using Step = std::int64_t;

// A place in the ring, from 0. A rank moves to another GPU when its node is replaced.
using Rank = int;

// A machine, from 0. Spares are numbered after the nodes that start the job.
using Node = int;

// A piece of hardware, whichever rank it holds.
struct Gpu {
  Node node = 0;
  int local_index = 0;

  bool operator==(const Gpu&) const = default;
};

// The points at which all ranks have finished a part of the step.
enum class Stage : std::uint8_t { own_gradient, reduced_gradient, updated_weights };

// The part that an operation plays in a pass. Under activation checkpointing, a block's forward
// operations are `recomputed` in the backward pass. `backward` gives the gradient of an input.
enum class Role : std::uint8_t { forward, recomputed, backward, weight_gradient };

constexpr const char* name_of(Role role) {
  constexpr const char* kNames[] = {"forward", "recomputed", "backward", "weight_gradient"};
  return kNames[static_cast<int>(role)];
}

}  // namespace ringfault
