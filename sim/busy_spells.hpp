#pragma once

#include <cmath>
#include <optional>

#include "ringfault/core/random.hpp"
#include "ringfault/core/scenario/table.hpp"

namespace ringfault::sim {

// Stretches in which a step has more to send, from [sim.busy]. They lie on the undisturbed clock.
class BusySpells {
 public:
  BusySpells(const Table& sim, std::uint64_t seed) : random_(seed, Purpose::link_episodes, kOwner) {
    if (!sim.has("busy")) return;
    const Table busy = sim.table("busy");
    probability_ = busy.number("probability", 0.3, {0, 1});
    episode_ = busy.duration("episode", "1min");
    all_reduces_ = static_cast<int>(busy.integer("all_reduces", 2, {2, 16}));
  }

  bool ever() const { return probability_ > 0; }
  double mean_all_reduces() const { return 1 + probability_ * (all_reduces_ - 1); }

  int all_reduces(Step step, Duration clean_step) const {
    if (!ever()) return 1;
    const double episode = clean_step * static_cast<double>(step - 1) / episode_;
    return random_.uniform({static_cast<Step>(std::fmod(episode, 0x1p62))}) < probability_
               ? all_reduces_
               : 1;
  }

 private:
  // No link's identity.
  static constexpr std::uint64_t kOwner = ~std::uint64_t{0};

  RandomStream random_;
  double probability_ = 0;
  Duration episode_{60};
  int all_reduces_ = 1;
};

}  // namespace ringfault::sim
