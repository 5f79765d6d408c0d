#include "ringfault/link/doctor/costs.hpp"

#include <cmath>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/plane_fit.hpp"

namespace ringfault::doctor {

Cost within(double slowdown, double half) {
  return {slowdown, Interval{std::max(0.0, slowdown - half), slowdown + half}};
}

double half_width_of(const Cost& cost) {
  return cost.interval ? cost.interval->high - cost.slowdown : 0;
}

// The 95% interval of a fitted cost. Counters and steps are not read at the same moments, and lost
// time is only nearly proportional to the errors, so a part of the error does not shrink with the
// noise. An error costs more under load, so that part is larger where the load varies. Both sizes
// were measured on simulated incidents.
Cost with_interval(const Timeline& timeline, double slowdown, double standard_error) {
  const double error_of_the_model = timeline.load_varies() ? 0.05 : 0.02;
  return within(slowdown, kDeviates * std::hypot(standard_error, error_of_the_model * slowdown));
}

double slowdown_per_share(const Timeline& timeline) {
  return 1 / (1 - mean_of(timeline.lost_share()));
}

double sound_level_of(Track errors, bool of_losses) {
  constexpr double kQuietShare = 0.1;
  std::erase_if(errors, [](double value) { return std::isnan(value); });
  return of_losses || errors.empty() ? 0 : quantile_of(errors, kQuietShare);
}

const Count* gap_count(const readers::Port& port) {
  const Count* drops = &port[Counter::crc_errors];
  if (!rate_of(*drops)) drops = &port[Counter::uncorrectable_codewords];
  if (!(rate_of(*drops) > 0)) return nullptr;
  const Count& gaps = port[Counter::out_of_sequence];
  return rate_of(gaps) > 0 && rate_of(gaps) < rate_of(*drops) ? &gaps : drops;
}

Cost sum_of(const Cost& one, const Cost& other) {
  Cost sum{one.slowdown + other.slowdown, std::nullopt,
           (one.slowdown >= other.slowdown ? one : other).basis};
  if (one.basis == Cost::Basis::lower_bound || other.basis == Cost::Basis::lower_bound)
    sum.basis = Cost::Basis::lower_bound;
  if (!one.interval || !other.interval) return sum;
  const double below =
      std::hypot(one.slowdown - one.interval->low, other.slowdown - other.interval->low);
  sum.interval = {std::max(0.0, sum.slowdown - below),
                  sum.slowdown + std::hypot(half_width_of(one), half_width_of(other))};
  return sum;
}

// The cost of a drop is an assumption. It may be half too low, and a NIC that resends only the lost
// packet pays a small part of it.
Cost of_drops(double slowdown) {
  return {slowdown, Interval{0, 1.5 * slowdown}, Cost::Basis::modelled};
}

Cost with_steady_drops(const Cost& cost, double share) {
  return sum_of(cost, of_drops((1 + cost.slowdown) * share / (1 - share)));
}

Track most_gaps(const Timeline& timeline, std::span<PortDiagnosis* const> ports, int lag) {
  Track gaps(timeline.lost_share().size());
  for (const PortDiagnosis* port : ports) {
    const Count* count = gap_count(*port->port);
    const Track own = count != nullptr ? shifted(timeline.rate(*count), -lag) : Track();
    for (std::size_t i = 0; i < own.size(); ++i) gaps[i] = own[i] < gaps[i] ? gaps[i] : own[i];
  }
  return gaps;
}

double steady_share_of(const Settings& settings, const Track& gaps, double fitted) {
  const double all = mean_of(gaps);
  if (!(all > 0)) return 0;
  return std::min(0.9, std::clamp(all - fitted, 0.0, all) * settings.steps.drop_cost.count());
}

bool may_have_unseen_cost(const Settings& settings, const PortDiagnosis& port) {
  constexpr double kTimeoutSeconds = 4.3;
  const Count* losses = loss_count(*port.port);
  return port.cost && !port.cost->interval && port.cost->basis == Cost::Basis::modelled &&
         losses != nullptr && rate_of(*losses) >= settings.steps.least_cost / kTimeoutSeconds;
}

Cost fitted_cost(const Timeline& timeline, double slope, double slope_error, const Track& errors,
                 bool of_losses) {
  const double per_slope =
      (mean_of(errors) - sound_level_of(errors, of_losses)) * slowdown_per_share(timeline);
  return with_interval(timeline, slope * per_slope, slope_error * std::abs(per_slope));
}

std::optional<Cost> modelled_cost(const Settings& settings, const readers::Port& port) {
  const Count* gaps = gap_count(port);
  if (gaps == nullptr) return std::nullopt;
  const double share = std::min(0.9, rate_of(*gaps).value_or(0) * settings.steps.drop_cost.count());
  return Cost{share / (1 - share), std::nullopt, Cost::Basis::modelled};
}

}  // namespace ringfault::doctor
