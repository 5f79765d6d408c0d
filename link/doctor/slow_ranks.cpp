#include "ringfault/link/doctor/slow_ranks.hpp"

#include <cmath>

#include "ringfault/link/doctor/measures.hpp"

namespace ringfault::doctor {
namespace {

using Stretch = std::span<const Delay>;

std::vector<double> shares_of(Stretch delays) {
  std::vector<double> shares;
  for (const Delay& delay : delays) shares.push_back(delay.share());
  return shares;
}

// Chernoff's bound on the chance of that many hits or more, as -ln(chance).
double surprise_of(double hits, double tries, double chance) {
  if (hits <= tries * chance) return 0;
  const double misses = tries - hits;
  return hits * std::log(hits / (tries * chance)) +
         (misses > 0 ? misses * std::log(misses / (tries * (1 - chance))) : 0);
}

SlowRank summary_of(int rank, Stretch delays, Stretch all) {
  SlowRank slow{.rank = rank, .readings = std::ssize(delays), .all_readings = std::ssize(all)};
  slow.first_step = delays.front().step;
  slow.last_step = delays.back().step;
  slow.from_the_start =
      20 * (slow.first_step - all.front().step) <= all.back().step - all.front().step;
  slow.to_the_end = 20 * (all.back().step - slow.last_step) <= all.back().step - all.front().step;
  std::vector<double> seconds;
  double waited = 0;
  for (const Delay& delay : delays) {
    seconds.push_back(delay.seconds);
    slow.lost_seconds += delay.seconds;
    waited += delay.waited;
  }
  slow.extra_seconds = median_of(seconds);
  slow.extra_share = median_of(shares_of(delays));
  if (!std::isnan(waited)) slow.others_wait = 2 * waited >= slow.lost_seconds;
  return slow;
}

// The steps in which the rank was nearly always behind. A rank like the others is behind in half
// of the steps at most, whatever their noise is. Empty if chance could explain it.
Stretch stretch_behind(Stretch delays, double least, double needed) {
  // The logarithms of the likelihood ratios of being behind nine times in ten, against five.
  const double if_behind = std::log(0.9 / 0.5), if_not = std::log(0.1 / 0.5);
  double sum = 0, best = 0, behind = 0;
  std::size_t first = 0;
  Stretch found;
  for (std::size_t i = 0; i < delays.size(); ++i) {
    const bool is_behind = delays[i].share() > least / 2;
    behind += is_behind ? 1 : 0;
    if (sum <= 0) std::tie(sum, first) = std::pair(0, i);
    sum += is_behind ? if_behind : if_not;
    if (sum > best) std::tie(best, found) = std::pair(sum, delays.subspan(first, i + 1 - first));
  }
  const auto count = static_cast<double>(delays.size());
  const bool holds_for_all =
      surprise_of(behind, count, 0.5) >= needed && median_of(shares_of(delays)) >= least;
  const bool holds_for_part = best >= needed + std::log(count);
  // A rank that is behind in four steps of five is so in many stretches.
  if (holds_for_part && (!holds_for_all || 2 * found.size() >= delays.size())) return found;
  return holds_for_all ? delays : Stretch();
}

// The standard deviation of sound ranks' median delays in those steps. It is taken from the faster
// half of some ranks, so that slow ranks do not widen it.
double spread_of_ranks(const Delays& delays, std::int64_t first, std::int64_t last) {
  constexpr std::size_t kFewestRanks = 8, kEnoughRanks = 64;
  const std::size_t stride = std::max<std::size_t>(1, delays.size() / kEnoughRanks) | 1U;
  std::vector<double> medians;
  std::size_t place = 0;
  for (const auto& [rank, own] : delays) {
    if (place++ % stride != 0) continue;
    const Stretch within(std::ranges::lower_bound(own, first, {}, &Delay::step),
                         std::ranges::upper_bound(own, last, {}, &Delay::step));
    if (!within.empty()) medians.push_back(median_of(shares_of(within)));
  }
  // These two quantiles of a normal distribution lie 1.03 standard deviations apart.
  return medians.size() < kFewestRanks ? 0 : quantile_of(medians, 0.4) - quantile_of(medians, 0.1);
}

// Each rank's delays that are far above its usual one, and above every rank's noise.
Delays pauses_of(const Delays& delays, double least) {
  // A quarter of normal noise lies within 0.32 standard deviations, so this is about 7 of those.
  constexpr double kQuartiles = 20;
  std::vector<double> noises;
  for (const auto& [rank, own] : delays) {
    std::vector<double> sizes = shares_of(own);
    for (double& size : sizes) size = std::abs(size);
    noises.push_back(quantile_of(std::move(sizes), 0.25));
  }
  const double limit = std::max(least, kQuartiles * median_of(noises));
  Delays pauses;
  for (const auto& [rank, own] : delays) {
    const double usual = std::max(0.0, quantile_of(shares_of(own), 0.25));
    std::ranges::copy_if(own, std::back_inserter(pauses[rank]),
                         [&](const Delay& delay) { return delay.share() > usual + limit; });
  }
  return pauses;
}

// The number of steps from each pause to the next, if that is nearly always the same.
std::optional<std::int64_t> period_of(Stretch pauses) {
  std::map<std::int64_t, std::size_t> gaps;
  for (std::size_t i = 1; i < pauses.size(); ++i) ++gaps[pauses[i].step - pauses[i - 1].step];
  for (const auto& [gap, count] : gaps) {
    if (gap > 1 && 10 * count >= 7 * (pauses.size() - 1)) return gap;
  }
  return std::nullopt;
}

// The ranks with far more pauses than their share. Short pauses of all ranks must not hide the long
// ones of a single rank, so it also tries without those under twice, four times ... the least.
std::map<int, SlowRank> pausing_ranks(const Delays& delays, Delays pauses, double least,
                                      double needed) {
  constexpr int kSizes = 8;
  constexpr double kFewestPauses = 3, kTimesTheOthers = 4;
  const auto ranks = static_cast<double>(delays.size());
  std::map<int, SlowRank> found;
  std::map<int, double> surprises;
  for (int size = 0; size < kSizes; ++size) {
    double all = 0;
    for (auto& [rank, own] : pauses) {
      std::erase_if(own, [&](const Delay& one) { return one.share() < std::ldexp(least, size); });
      all += static_cast<double>(own.size());
    }
    for (const auto& [rank, own] : pauses) {
      const auto count = static_cast<double>(own.size());
      const double surprise = surprise_of(count, all, 1 / ranks);
      if (count < kFewestPauses || count * (ranks - 1) < kTimesTheOthers * (all - count) ||
          surprise < std::max(needed + std::log(kSizes), surprises[rank]))
        continue;
      surprises[rank] = surprise;
      SlowRank& slow = found[rank] = summary_of(rank, own, delays.at(rank));
      slow.pauses = true;
      slow.period = period_of(own);
    }
  }
  return found;
}

// How many ranks pause, if their pauses together cost at least this share of the compute time.
int ranks_that_pause(const Delays& delays, const Delays& pauses, double least) {
  constexpr std::size_t kFewestRanks = 8, kFewestSteps = 10;
  std::map<std::int64_t, double> longest;
  int ranks = 0;
  for (const auto& [rank, own] : pauses) {
    ranks += own.empty() ? 0 : 1;
    for (const Delay& pause : own)
      longest[pause.step] = std::max(longest[pause.step], pause.share());
  }
  double lost = 0;
  for (const auto& [step, share] : longest) lost += share;
  std::size_t steps = 0;
  for (const auto& [rank, own] : delays) steps = std::max(steps, own.size());
  const bool matters = delays.size() >= kFewestRanks && longest.size() >= kFewestSteps &&
                       lost >= least * static_cast<double>(steps);
  return matters && ranks > 1 ? ranks : 0;
}

}  // namespace

SlowRanks find_slow_ranks(const Settings& settings, const Delays& delays, double step_seconds) {
  constexpr double kDeviations = 5;
  if (delays.empty()) return {};
  const double least = settings.causes.least_slowdown;
  const double needed = std::log(static_cast<double>(delays.size()) / settings.steps.false_alarms);
  const auto costs_enough = [&](const SlowRank& slow) {
    return slow.lost_seconds >=
           settings.steps.least_cost * step_seconds * static_cast<double>(slow.all_readings);
  };
  const Delays pauses = pauses_of(delays, least);
  std::map<int, SlowRank> found = pausing_ranks(delays, pauses, least, needed);
  SlowRanks result{.has_enough_steps = true};
  for (const auto& [rank, own] : delays) {
    const auto count = static_cast<double>(own.size());
    result.has_enough_steps &= surprise_of(count, count, 0.5) >= needed;
    const Stretch stretch = stretch_behind(own, least, needed);
    if (stretch.empty()) continue;
    const SlowRank slow = summary_of(rank, stretch, own);
    // A stretch that has most of the pauses' time is the better account of them.
    const bool is_one_of_many = found.contains(rank) && costs_enough(found[rank]) &&
                                found[rank].lost_seconds > 1.5 * slow.lost_seconds;
    if (slow.extra_share >= least && costs_enough(slow) && !is_one_of_many &&
        slow.extra_share >= kDeviations * spread_of_ranks(delays, slow.first_step, slow.last_step))
      found[rank] = slow;
  }
  for (const auto& [rank, slow] : found) {
    if (costs_enough(slow)) result.ranks.push_back(slow);
  }
  std::ranges::stable_sort(result.ranks, std::greater(), &SlowRank::lost_seconds);
  if (result.ranks.empty()) result.pausing = ranks_that_pause(delays, pauses, least);
  return result;
}

}  // namespace ringfault::doctor
