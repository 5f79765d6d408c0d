#pragma once

#include <array>

#include "ringfault/kernels/rules/settings.hpp"

namespace ringfault::rules {

// The three names differ in how a batch is chosen, and not in the update. Here the scenario chooses
// the batch, so they are one rule.
template <class Rule>
struct PlainDescent {
  static constexpr std::array<const char*, 0> kStates{};

  L2Penalty penalty;

  struct Factors {
    L2Penalty penalty;
    float step_size;

    RINGFAULT_PORTABLE void apply(float gradient, float& weight, float* /*state*/) const {
      weight = fmaf(-step_size, penalty.added_to(gradient, weight), weight);
    }
  };

  static Rule read(const Table& train) { return {{L2Penalty::read(train)}}; }

  Factors factors(UpdateClock clock) const { return {penalty, clock.step_size()}; }
};

struct Sgd : PlainDescent<Sgd> {
  static constexpr const char* kName = "sgd";
};

struct MinibatchGd : PlainDescent<MinibatchGd> {
  static constexpr const char* kName = "minibatch_gd";
};

struct Gd : PlainDescent<Gd> {
  static constexpr const char* kName = "gd";
};

}  // namespace ringfault::rules
