#pragma once

#include "ringfault/core/summary.hpp"
#include "ringfault/kernels/operations.hpp"

namespace ringfault {

// op::Update with one rule, as plain data that any back end can apply element by element.
template <class Rule>
struct ElementUpdate {
  static constexpr std::size_t kStates = Rule::kStates.size();

  // `address_of` turns a tensor into a pointer to its floats.
  template <class AddressOf>
  ElementUpdate(const Rule& rule, const op::Update& args, AddressOf address_of)
      : factors(rule.factors(args.clock)),
        clip_value(args.clip_value > 0 ? args.clip_value : float_of(kInfinityBits)),
        gradient(address_of(args.gradient)),
        weights(address_of(args.weights)) {
    for (std::size_t s = 0; s != kStates; ++s) states[s] = address_of(args.states[s]);
  }

  RINGFAULT_PORTABLE void apply(std::int64_t i, ClipFactors clip) const {
    float state[kMostOptimizerStates] = {};
    for (std::size_t s = 0; s != kStates; ++s) state[s] = states[s][i];
    float weight = weights[i];
    const float scaled = gradient[i] * clip.coarse * clip.fine;
    factors.apply(fabsf(scaled) > clip_value ? copysignf(clip_value, scaled) : scaled, weight,
                  state);
    weights[i] = canonical(weight);
    for (std::size_t s = 0; s != kStates; ++s) states[s][i] = canonical(state[s]);
  }

  typename Rule::Factors factors;
  float clip_value;
  const float* gradient;
  float* weights;
  float* states[kMostOptimizerStates] = {};
};

}  // namespace ringfault
