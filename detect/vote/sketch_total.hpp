#pragma once

#include "ringfault/detect/vote/sketch.hpp"

namespace ringfault {

// How an all-reduce rounds.
struct ReduceRounding {
  // The unit of rounding of the gradients' type.
  double roundoff = kRoundoff;
  // The roundings beyond those of one all-reduce, as when micro-batches are added up.
  int further_roundings = 0;
  // A smaller element has the rounding error of an element of this size.
  double smallest_normal = 0x1p-126;
};

// The sketches of some ranks' own gradients, added up. Its size does not depend on their number.
struct SketchTotal {
  void start_with(const Sketch& own);
  void add(const SketchTotal& other);

  // How far a copy of the reduced gradient is from the mean of the ranks' own, as a multiple of
  // what rounding reaches. This must be the total of all ranks.
  double error_of(const Sketch& reduced, int ranks, const SketchShape& shape,
                  ReduceRounding rounding = {}) const;

  // For each segment: the total of its sums, and then the total of its squared norms.
  std::vector<double> values;
};

}  // namespace ringfault
