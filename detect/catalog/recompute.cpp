#include "ringfault/detect/catalog/own_pass.hpp"

namespace ringfault {
namespace {

void read_recompute(const Table& /*table*/, CheckSettings& settings) {
  settings.rules = {own_pass_rule(Measurement::recomputed_activations, &Measurements::recomputed, 0,
                                  {"mismatch", "differs from that of the forward pass",
                                   "that GPU computed one block twice, and got two results"})};
}

}  // namespace

// Under activation checkpointing, a block's second forward pass must have the bits of its first.
// The score is the number of outputs that differ.
CheckDefinition recompute_check() {
  return {
      .name = "recompute", .sees = "a forward pass that does not repeat", .read = read_recompute};
}

}  // namespace ringfault
