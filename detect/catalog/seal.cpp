#include <fmt/core.h>

#include <bit>

#include "ringfault/detect/catalog/check_definition.hpp"

namespace ringfault {
namespace {

// A rank with a broken seal needs no vote. The score is the number of broken seals.
Inspection judge_seals(const CheckInput& input) {
  const std::vector<unsigned>& broken = input.measured.broken_seals;
  constexpr std::array kNames{"weights", "optimizer's state", "own gradient", "reduced gradient",
                              "saved activations"};
  Inspection inspection;
  std::vector<Rank> ranks;
  unsigned any = 0;
  for (Rank rank = 0; rank < std::ssize(broken); ++rank) {
    inspection.score += std::popcount(broken[rank]);
    any |= broken[rank];
    if (broken[rank] != 0) ranks.push_back(rank);
  }
  if (any == 0) return inspection;
  std::vector<std::string> buffers;
  for (int buffer = 0; buffer < kSealedBuffers; ++buffer) {
    if ((any >> buffer & 1U) != 0) buffers.emplace_back(kNames[buffer]);
  }
  inspection.finding = {
      "mismatch",
      fmt::format("the seal is broken on the {} of {}", listed(buffers), numbered("rank", ranks)),
      {},
      {ranks, "it changed there while nothing was writing it"}};
  return inspection;
}

void read_seal(const Table& table, CheckSettings& settings) {
  MeasurementSet needs;
  if (table.boolean("weights", true)) needs.add({Measurement::weights_seal});
  if (table.boolean("optimizer", true)) needs.add({Measurement::optimizer_seal});
  if (table.boolean("gradients", true)) needs.add({Measurement::gradient_seal});
  if (table.has("activations") && table.boolean("activations", false))
    needs.add({Measurement::activations_seal});
  settings.rules = {{Stage::reduced_gradient, needs, judge_seals}};
}

}  // namespace

// Finds a buffer that has changed between its write and its use.
CheckDefinition seal_check() {
  return {.name = "seal", .sees = "a buffer that changes at rest", .read = read_seal};
}

}  // namespace ringfault
