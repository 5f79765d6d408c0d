#include "ringfault/detect/catalog/own_pass.hpp"

namespace ringfault {
namespace {

void read_attention(const Table& table, CheckSettings& settings) {
  settings.limit = read_bound(table);
  settings.rules = {own_pass_rule(Measurement::attention_identities, &Measurements::attention,
                                  settings.limit.threshold,
                                  {"checksum", "breaks an identity of attention",
                                   "the CPU gets another result from that GPU's own inputs"})};
}

}  // namespace

// Holds attention's output and gradients to four identities. The CPU confirms a suspicion.
CheckDefinition attention_check() {
  return {.name = "attention", .sees = "a wrong result of attention", .read = read_attention};
}

}  // namespace ringfault
