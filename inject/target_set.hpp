#pragma once

#include <vector>

#include "ringfault/inject/target.hpp"

namespace ringfault {

// Whether the fault's keys can name several tensors, or count from a tensor's end.
bool names_target_set(const Table& fault);

// For a site whose tensors are parameters. `tensor` may have `*` for any text, and may name the
// ring's buckets; `above` leaves out the small ones, perhaps all. Nothing is drawn but `state`.
// With `whole`, the defaults are every tensor and every element.
std::vector<Target> read_target_set(const Table& fault, Site site, const TrainingConfig& config,
                                    RandomStream random, bool whole);

}  // namespace ringfault
