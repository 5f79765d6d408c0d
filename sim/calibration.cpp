#include "ringfault/sim/calibration.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "ringfault/core/error.hpp"
#include "ringfault/core/statistics.hpp"

namespace ringfault::sim {

using Row = AllReduceTable::Row;

// A ring step takes latency + chunk / bandwidth, which is a line. Equal weights would leave the
// latency to the noise of the largest rows, and relative errors to the smallest row alone.
RingFit RingFit::of(std::span<const Row> rows, int ranks) {
  std::vector<WeightedPoint> points;
  double xx = 0;
  double xy = 0;
  for (const Row& row : rows) {
    const double step = row.time.count() / (2.0 * (ranks - 1));
    const auto [x, y, weight] =
        points.emplace_back(WeightedPoint{row.bytes / ranks, step, 1 / std::sqrt(step)});
    xx += weight * x * x;
    xy += weight * x * y;
  }
  const LineFit line = fit_line(points);
  if (line.intercept < 0) return {Duration(0), xx / xy};
  return {Duration(line.intercept), 1 / line.slope};
}

Duration RingFit::predict(double bytes, int ranks) const {
  return 2.0 * (ranks - 1) * (latency + Duration(bytes / ranks / bytes_per_second));
}

FitError FitError::of(const RingFit& fit, std::span<const Row> rows, int ranks) {
  FitError result{rows.size()};
  for (const Row& row : rows) {
    const double error = std::abs(fit.predict(row.bytes, ranks) / row.time - 1);
    result.mean += error / static_cast<double>(rows.size());
    result.largest = std::max(result.largest, error);
  }
  return result;
}

std::span<const Row> bandwidth_bound_rows(const AllReduceTable& table) {
  const auto rate = [](const Row& row) { return row.bytes / row.time.count(); };
  const double best = rate(std::ranges::max(table.rows, {}, rate));
  return {std::ranges::find_if(table.rows, [&](const Row& row) { return rate(row) >= best / 2; }),
          table.rows.end()};
}

Calibration::Calibration(AllReduceTable measured) : table(std::move(measured)) {
  const std::span<const Row> rows = bandwidth_bound_rows(table);
  // A table that ends while its time hardly grows shows only the latency.
  if (rows.size() < 3 || rows.back().time < 2 * rows.front().time) {
    throw InputError(table.name +
                     ": has fewer than three sizes at which bandwidth is the limit; measure larger "
                     "ones, as with all_reduce_perf -b 32M -e 8G -f 2");
  }
  fit = RingFit::of(rows, table.ranks);
  if (!(fit.bytes_per_second > 0 && std::isfinite(fit.bytes_per_second))) {
    throw InputError(table.name + ": its times do not grow with the size, so no ring fits them");
  }
  error = FitError::of(fit, rows, table.ranks);
  if (rows.size() < 4) return;
  std::array<std::vector<Row>, 2> halves;
  for (std::size_t i = 0; i < rows.size(); ++i) halves[i % 2].push_back(rows[i]);
  held_out = FitError::of(RingFit::of(halves[0], table.ranks), halves[1], table.ranks);
}

}  // namespace ringfault::sim
