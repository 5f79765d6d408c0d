#include "ringfault/link/doctor/timeout_cost.hpp"

#include <cmath>

#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/plane_fit.hpp"

namespace ringfault::doctor {
namespace {

Track per_step(const Timeline& timeline, Track rate) {
  for (std::size_t i = 0; i < rate.size(); ++i) rate[i] *= timeline.step_seconds()[i];
  return rate;
}

std::vector<const Count*> other_timeouts(const Timeline& timeline, const Diagnosis& diagnosis,
                                         std::span<const Count* const> counts) {
  std::vector<const Count*> others;
  for (const PortDiagnosis& port : diagnosis.ports) {
    const Count& count = (*port.port)[Counter::timeouts];
    if (count.clock() == timeline.clock() && rate_of(count) > 0 &&
        std::ranges::count(counts, &count) == 0)
      others.push_back(&count);
  }
  return others;
}

// The chance that a timeout shares its step with a timeout of another link.
double chance_of_overlap(const Timeline& timeline, const Track& rate, double share_of_worst_link) {
  Track weighted = per_step(timeline, rate);
  for (std::size_t i = 0; i < rate.size(); ++i) weighted[i] *= rate[i];
  // Each timeout counts towards its own bin's rate.
  const double beside =
      mean_of(weighted) / mean_of(rate) - mean_of(timeline.step_seconds()) / timeline.width();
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
    for (const readers::StepRecord& record : run.run->steps) {
      if (!record.seconds || !(*record.seconds > 0) || !timeline.covers(record.end_time)) continue;
      seconds.push_back(*record.seconds);
      time += *record.seconds * static_cast<double>(record.steps);
      steps += static_cast<double>(record.steps);
    }
  }
  const auto records = static_cast<double>(seconds.size());
  const double free = std::exp(-timeouts_a_second * time / records);
  if (!(free * records >= kFewestFree)) return std::nullopt;
  const auto beyond = [&](double share) { return 1 - quantile_of(seconds, share) * steps / time; };
  return BeyondFreeSteps{beyond(free / 2), beyond(free / 10)};
}

}  // namespace

std::optional<TimeoutShare> timeout_share(const Timeline& timeline, const Diagnosis& diagnosis,
                                          std::span<const Count* const> counts, int lag) {
  const auto rate_of_all = [&](std::span<const Count* const> some) {
    Track rate = shifted(timeline.mean_rate(some), -lag);
    for (double& value : rate) value *= static_cast<double>(some.size());
    return rate;
  };
  const Track rate = rate_of_all(counts);
  const bool levelled = !timeline.rises_at_shift(rate, Duration(timeline.width()));
  const auto prepared = [&](const Track& track) {
    return coarser(timeline.beyond_load(levelled ? timeline.level_across_shift(track) : track));
  };
  std::vector<Regressor> regressors{{prepared(per_step(timeline, rate)), mean_of(rate)}};
  // Left out of the fit, the timeouts that have other causes would be its noise.
  if (const auto others = other_timeouts(timeline, diagnosis, counts); !others.empty())
    regressors.push_back({prepared(per_step(timeline, rate_of_all(others)))});
  const auto fit = fit_plane(regressors, prepared(timeline.step_seconds()));
  if (!fit || !(fit->all.error > 0)) return std::nullopt;
  double all = 0, worst = 0;
  for (const Count* count : counts) {
    all += amount_of(*count).value_or(0);
    worst = std::max(worst, amount_of(*count).value_or(0));
  }
  // Stalls on several links of one collective overlap, so a further timeout costs less than the
  // mean one does, and the slope falls short. Where all steps had several, the simulated cost was
  // 1.25 to 1.35 times what the slope gives. The interval allows for twice. A slope across the
  // start of the timeouts has the overlap in it already.
  const double overlap = chance_of_overlap(timeline, rate, worst / all);
  const double slope = std::max(0.0, fit->all.value);
  const double half = kDeviates * std::hypot(fit->all.error, 0.02 * slope);
  const double low = std::clamp(slope - half, 0.0, 0.99);
  TimeoutShare share{low > 0 ? slope * (1 + (levelled ? 0.3 * overlap : 0)) : 0,
                     {low, std::min(1.0, (slope + half) * (1 + overlap))}};
  if (const auto free = beyond_free_steps(timeline, diagnosis.runs, mean_of(rate))) {
    // Other causes slow the steps too, so the free steps give the estimate only where timeouts
    // outweigh those. The slope is too high where computation hides a step's first stall.
    share.interval = {std::clamp(free->estimate, low / 2, low),
                      std::min(share.interval.high, std::max(low, free->most))};
    if (share.is_large()) share.estimate = std::max(share.interval.low, free->estimate);
  }
  share.estimate = std::min(share.estimate, share.interval.high);
  return share;
}

}  // namespace ringfault::doctor
