#include "ringfault/link/doctor/timeout_cost.hpp"

#include <cmath>
#include <numeric>

#include "ringfault/link/doctor/link_timeouts.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/plane_fit.hpp"
#include "ringfault/link/doctor/scheduled_steps.hpp"

namespace ringfault::doctor {
namespace {

// The chance that a timeout shares its step with a timeout of another link.
double chance_of_overlap(const Timeline& timeline, const Track& rate, double share_of_worst_link) {
  Track others = timeline.per_step(rate);
  for (std::size_t i = 0; i < rate.size(); ++i) {
    // Each timeout also counts towards its own bin's rate.
    const double own = std::min(1.0, timeline.step_seconds()[i] / timeline.width());
    others[i] = rate[i] * (others[i] - own);
  }
  const double beside = mean_of(others) / mean_of(rate);
  return -std::expm1(-std::max(0.0, beside) * (1 - share_of_worst_link));
}

// Where timeouts are long, the fastest steps are those without one, and Poisson's law says how many
// of those there are. The mean step exceeds their median by `estimate`, and nearly all of them by
// `most`. Both are shares of the mean step.
struct BeyondFreeSteps {
  double estimate = 0, most = 0;
};

std::optional<BeyondFreeSteps> beyond_free_steps(const Timeline& timeline,
                                                 const std::vector<RunSummary>& runs,
                                                 double timeouts_a_second) {
  constexpr double kFewestFree = 10;
  std::vector<double> seconds;
  double time = 0, steps = 0;
  for (const RunSummary& run : runs) {
    if (run.role != RunRole::main || run.run->clock != timeline.clock()) continue;
    const auto scheduled = ScheduledSteps::of(*run.run);
    for (const readers::StepRecord& record : run.run->steps) {
      if (!record.seconds || !(*record.seconds > 0) || !timeline.covers(record.end_time)) continue;
      const double extra = scheduled && scheduled->has(record) ? scheduled->extra_seconds : 0;
      seconds.push_back(*record.seconds - extra);
      time += seconds.back() * static_cast<double>(record.steps);
      steps += static_cast<double>(record.steps);
    }
  }
  const auto records = static_cast<double>(seconds.size());
  const double free = std::exp(-timeouts_a_second * time / records);
  if (!(free * records >= kFewestFree)) return std::nullopt;
  const auto beyond = [&](double share) { return 1 - quantile_of(seconds, share) * steps / time; };
  return BeyondFreeSteps{beyond(free / 2), beyond(free / 10)};
}

// A share of the time, and its 95% interval.
struct Share {
  double estimate = 0;
  Interval interval;
};

// Stalls on several links of one collective overlap, so a further timeout costs less than the mean
// one does, and the slope falls short. Where all steps had several, the simulated cost was 1.25 to
// 1.35 times what the slope gives. The interval allows for twice. A slope across the start of the
// timeouts has the overlap in it already.
Share share_by_slope(Rise fitted, double overlap, bool spans_start) {
  const double slope = std::max(0.0, fitted.value);
  const double half = kDeviates * std::hypot(fitted.error, 0.02 * slope);
  const double low = std::clamp(slope - half, 0.0, 0.99);
  const double high = std::min(1.0, (slope + half) * (1 + overlap));
  return {low > 0 ? std::min(high, slope * (1 + (spans_start ? 0 : 0.3 * overlap))) : 0,
          {low, high}};
}

double slowdown_of(double share) {
  return share / (1 - share);
}

// Other causes slow the steps too, so the free steps give the estimate only where timeouts outweigh
// those. The slope is too high where computation hides a step's first stall.
Share with_free_steps(Share share, const BeyondFreeSteps& free) {
  const auto [low, high] = share.interval;
  share.interval = {std::clamp(free.estimate, low / 2, low),
                    std::min(high, std::max(low, free.most))};
  if (slowdown_of(share.estimate) >= kLargeSlowdown && free.estimate >= low)
    share.estimate = free.estimate;
  share.estimate = std::min(share.estimate, share.interval.high);
  return share;
}

Cost cost_of(const Share& share) {
  const auto [low, high] = share.interval;
  if (high >= 1) return {slowdown_of(low), std::nullopt, Cost::Basis::lower_bound};
  return {slowdown_of(share.estimate), Interval{slowdown_of(low), slowdown_of(high)}};
}

}  // namespace

std::optional<SharedCost> cost_of_timeouts(const Settings& settings, const Timeline& timeline,
                                           const Diagnosis& diagnosis,
                                           std::span<PortDiagnosis* const> ports, int lag) {
  const LinkTimeouts timeouts = timeouts_of(ports, diagnosis, timeline.clock());
  if (timeouts.ports.empty()) return std::nullopt;
  const auto rate_of_all = [&](std::span<const Count* const> counts) {
    Track rate = shifted(timeline.mean_rate(counts), -lag);
    for (double& value : rate) value *= static_cast<double>(counts.size());
    return rate;
  };
  const Track rate = rate_of_all(timeouts.counts);
  const bool spans_start = timeline.rises_at_shift(rate, Duration(timeline.width()));
  const auto prepared = [&](const Track& track) {
    return coarser(timeline.beyond_load(spans_start ? track : timeline.level_across_shift(track)));
  };
  std::vector<Regressor> regressors{{prepared(timeline.per_step(rate)), mean_of(rate)}};
  // Left out of the fit, the timeouts that have other causes would be its noise.
  if (!timeouts.others.empty())
    regressors.push_back({prepared(timeline.per_step(rate_of_all(timeouts.others)))});
  const auto fit = fit_plane(regressors, prepared(timeline.step_seconds()));
  if (!fit || !(fit->all.error > 0)) return std::nullopt;
  const double of_worst_link = std::ranges::max(timeouts.amounts) /
                               std::reduce(timeouts.amounts.begin(), timeouts.amounts.end());
  Share share =
      share_by_slope(fit->all, chance_of_overlap(timeline, rate, of_worst_link), spans_start);
  if (const auto free = beyond_free_steps(timeline, diagnosis.runs, mean_of(rate)))
    share = with_free_steps(share, *free);
  const Cost cost = cost_of(share);
  const Track gaps = most_gaps(timeline, timeouts.ports, lag);
  const auto with_timeouts = fit_plane(regressors, prepared(timeline.per_step(gaps)));
  const double drops =
      steady_share_of(settings, gaps, with_timeouts.value_or(PlaneFit()).all.value);
  // Drops take a share of all the time, and so count for more the longer the steps have become.
  return SharedCost{with_steady_drops(cost, std::min(0.9, drops * (1 + cost.slowdown))),
                    timeouts.ports, timeouts.amounts,
                    slowdown_of(share.estimate) >= kLargeSlowdown};
}

}  // namespace ringfault::doctor
