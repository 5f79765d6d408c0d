#pragma once

#include <span>

#include "ringfault/train/model/layout.hpp"

namespace ringfault {

// GPT-2's initialisation, for the elements of `parameter` from `first` on.
void draw_initial_weights(const ModelShape& shape, std::uint64_t seed, const Parameter& parameter,
                          std::int64_t first, std::span<float> values);

}  // namespace ringfault
