#include "ringfault/detect/catalog/check_definition.hpp"

#include <algorithm>

namespace ringfault {

Vote CheckInput::vote_on_reduced() const {
  std::vector<std::uint64_t> copies(measured.reduced.size());
  std::ranges::transform(measured.reduced, copies.begin(), &Summary::fingerprint);
  return vote_among(job.placement(), copies);
}

MeasurementSet CheckSettings::needs() const {
  MeasurementSet all;
  for (const CheckRule& rule : rules) all.add(rule.needs);
  return all;
}

Limit read_bound(const Table& table) {
  return {table.number("threshold", 1, {}), Limit::Kind::bound};
}

std::size_t read_window(const Table& table, std::int64_t usual) {
  return table.integer("window", usual, {5, 10'000});
}

}  // namespace ringfault
