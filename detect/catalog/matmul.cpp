#include <fmt/core.h>

#include <algorithm>

#include "ringfault/detect/catalog/check_definition.hpp"

namespace ringfault {
namespace {

Inspection judge_products(double threshold, const CheckInput& input) {
  const std::vector<WorstProduct>& by_rank = input.measured.products;
  const WorstProduct worst = std::ranges::max(by_rank, {}, &WorstProduct::residual);
  if (worst.residual <= threshold) return {worst.residual};
  Finding finding{"checksum", "", {}, {{}, "its product does not follow from its own factors"}};
  for (Rank rank = 0; rank < std::ssize(by_rank); ++rank) {
    if (by_rank[rank].residual > threshold) finding.blame.ranks.push_back(rank);
  }
  if (worst.product >= 0) finding.tensors = {input.measured.product_names[worst.product]};
  finding.evidence =
      fmt::format("{} on {} is off its checksum by {:.3g} times the rounding bound",
                  worst.product >= 0 ? finding.tensors.front() : "a weight's gradient",
                  numbered("rank", finding.blame.ranks), worst.residual);
  return {worst.residual, finding};
}

void read_matmul(const Table& table, CheckSettings& settings) {
  settings.sample = table.number("sample", 1, {1e-6, 1});
  settings.limit = read_bound(table);
  settings.rules = {{Stage::own_gradient,
                     {Measurement::product_checksums},
                     std::bind_front(judge_products, settings.limit.threshold)}};
}

}  // namespace

// Holds each matrix product to the checksums of its factors, so a rank is blamed without a vote.
CheckDefinition matmul_check() {
  return {.name = "matmul", .sees = "a wrong matrix product", .read = read_matmul};
}

}  // namespace ringfault
