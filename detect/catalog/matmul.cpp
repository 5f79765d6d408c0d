#include "ringfault/detect/catalog/own_pass.hpp"

namespace ringfault {
namespace {

void read_matmul(const Table& table, CheckSettings& settings) {
  settings.sample = table.number("sample", 1, {1e-6, 1});
  settings.limit = read_bound(table);
  settings.inside_kernel = !table.has("inside_kernel") || table.boolean("inside_kernel", true);
  settings.checks_forward = !table.has("forward") || table.boolean("forward", true);
  settings.rules = {own_pass_rule(Measurement::product_checksums, &Measurements::products,
                                  settings.limit.threshold,
                                  {"checksum", "is off its checksum",
                                   "the result does not follow from that GPU's own factors"})};
}

}  // namespace

// Holds each matrix product to the checksums of its factors. The CPU confirms a suspicion.
CheckDefinition matmul_check() {
  return {.name = "matmul",
          .sees = "a wrong matrix product",
          .read = read_matmul,
          .score_changed_in = "0.4.0"};
}

}  // namespace ringfault
