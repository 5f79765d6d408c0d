#pragma once

#include "ringfault/inject/target.hpp"

namespace ringfault {

// The products of the built-in trainer that a fault at the site `unit` may strike. Each target has
// one role. Reads `part`, `during` and `tensor`.
std::vector<Target> read_unit_targets(const Table& fault, const TrainingConfig& config);

// The shape of the output of one of those products.
inline MatrixShape shape_of_product(const Target& target, const Layout& layout) {
  return layout.output_of(layout.modules[target.tensor], target.roles.front());
}

}  // namespace ringfault
