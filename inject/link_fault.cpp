#include "ringfault/inject/link_fault.hpp"

#include <cmath>

namespace ringfault {

LinkFault LinkFault::read(const Table& fault, const link::Network& network, RandomStream random,
                          std::vector<std::string>& notes) {
  LinkFault result{.layer = static_cast<Layer>(fault.choice("layer", "wire", {"wire", "switch"})),
                   .network = network,
                   .random = random};
  if (result.layer == Layer::in_switch) {
    for (const char* key : {"pre_fec_ber", "post_fec_ber", "histogram", "after_fec"}) {
      fault.forbid(key, "needs layer = \"wire\"");
    }
  }
  result.read_errors(fault, notes);
  if (!result.errors) {
    result.phase = static_cast<RingPhase>(fault.choice("phase", "reduce", {"reduce", "gather"}));
    result.after_fec = result.layer == Layer::wire && fault.boolean("after_fec", false);
    return result;
  }
  const std::size_t phase = fault.choice("phase", "both", {"reduce", "gather", "both"});
  if (phase < 2) result.phase = static_cast<RingPhase>(phase);
  for (const char* key :
       {"kind", "bit", "bits", "value", "tensor", "index", "count", "stride", "after_fec"}) {
    fault.forbid(key, "is for chosen bits, and cannot go with an error rate");
  }
  return result;
}

void LinkFault::read_errors(const Table& table, std::vector<std::string>& notes) {
  errors = link::read_error_model(table, network.line, notes);
  if (!errors) table.forbid("doubles_every", "needs an error rate");
  if (table.has_text("doubles_every")) {
    table.fail("doubles_every",
               "must be a number of steps; only `ringfault sim` takes a time here");
  }
  if (table.has("doubles_every")) doubles_every = table.integer("doubles_every", 1, {1});
}

double LinkFault::scale_after(Step steps) const {
  if (doubles_every == 0) return 1;
  return std::exp2(
      std::min(1000.0, static_cast<double>(steps) / static_cast<double>(doubles_every)));
}

}  // namespace ringfault
