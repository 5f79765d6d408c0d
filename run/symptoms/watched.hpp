#pragma once

#include <cmath>

namespace ringfault {

// What a Watcher saw in a run; NaN for what it could not. docs/tests.md defines each.
struct Watched {
  double largest_update = NAN, smallest_update = NAN;
  double frozen_tensors = NAN, rows_per_step = NAN;
  double misreduced_elements = NAN, reduced_scale = NAN;
  double replica_gap = NAN, distinct_replicas = NAN, distinct_xor_hashes = NAN;
  double distinct_checkpoints = NAN, checkpoint_step_error = NAN;
  double repeated_batches = NAN;
};

}  // namespace ringfault
