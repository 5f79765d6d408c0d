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

double count_above(Stretch delays, double share) {
  return static_cast<double>(
      std::ranges::count_if(delays, [&](const Delay& delay) { return delay.share() > share; }));
}

// The stretch with the highest sum, if a delay above `share` counts `gain` and any other `loss`.
std::pair<Stretch, double> best_stretch(Stretch delays, double share, double gain, double loss) {
  std::pair<Stretch, double> best;
  double sum = 0;
  for (std::size_t i = 0, first = 0; i < delays.size(); ++i) {
    if (sum <= 0) std::tie(sum, first) = std::pair(0, i);
    sum += delays[i].share() > share ? gain : loss;
    if (sum > best.second) best = {delays.subspan(first, i + 1 - first), sum};
  }
  return best;
}

// Without the steps at its ends in which the delay is mostly under half of its usual size.
Stretch narrowed(Stretch delays) {
  constexpr int kRounds = 3;
  double half = mean_of(shares_of(delays));
  Stretch inner = delays;
  for (int round = 0; round < kRounds; ++round) {
    inner = best_stretch(delays, half, 1, -1).first;
    if (inner.empty()) break;
    half = median_of(shares_of(inner)) / 2;
  }
  return 10 * inner.size() >= delays.size() ? inner : delays;
}

// Whether the delays outside `inner` are smaller than those inside, beyond chance.
bool is_lower_outside(Stretch inner, Stretch delays) {
  constexpr double kChance = 0.01;
  const double half = median_of(shares_of(inner)) / 2;
  const auto inside = static_cast<double>(inner.size()), all = static_cast<double>(delays.size());
  const double low_inside = inside - count_above(inner, half);
  const double low_outside = all - count_above(delays, half) - low_inside;
  return surprise_of(low_outside, all - inside, (low_inside + 1) / (inside + 2)) >=
         std::log(all / kChance);
}

// The steps in which the rank was behind, or none if chance could explain it. A rank like the
// others is behind in at most half of the steps, whatever their noise is.
Stretch stretch_behind(Stretch delays, double least, double needed) {
  // Its sum is the log-likelihood ratio of being behind in nine steps of ten, against five.
  const auto [part, sum] =
      best_stretch(delays, least / 2, std::log(0.9 / 0.5), std::log(0.1 / 0.5));
  const auto count = static_cast<double>(delays.size());
  if (surprise_of(count_above(delays, least / 2), count, 0.5) >= needed) {
    const Stretch inner = narrowed(delays), most = is_lower_outside(inner, delays) ? inner : delays;
    if (median_of(shares_of(most)) >= least) return most;
  }
  return sum >= needed + std::log(count) ? narrowed(part) : Stretch();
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
  if (medians.size() < kFewestRanks) return 0;
  // These two quantiles of a normal distribution lie 0.83 standard deviations apart.
  return (quantile_of(medians, 0.42) - quantile_of(medians, 0.15)) / 0.83;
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

// The ranks with far more pauses than their share, and how unlikely that is by chance. Short pauses
// of all ranks must not hide the long ones of one rank, so it tries ever longer pauses alone.
std::map<int, std::pair<SlowRank, double>> pausing_ranks(const Delays& delays, Delays pauses,
                                                         double least) {
  constexpr int kDoublings = 12;
  constexpr double kFewestPauses = 3, kTimesTheOthers = 4;
  const auto ranks = static_cast<double>(delays.size());
  std::map<int, std::pair<SlowRank, double>> found;
  double tries = 0, before = 0;
  for (int size = 0; size < kDoublings; ++size) {
    double all = 0;
    for (auto& of_rank : pauses) {
      std::vector<Delay>& own = of_rank.second;
      std::erase_if(own, [&](const Delay& one) { return one.share() < std::ldexp(least, size); });
      all += static_cast<double>(own.size());
    }
    if (std::exchange(before, all) == all || all < kFewestPauses) continue;
    ++tries;
    for (const auto& [rank, own] : pauses) {
      const auto count = static_cast<double>(own.size());
      if (count < kFewestPauses || count * (ranks - 1) < kTimesTheOthers * (all - count)) continue;
      const double surprise = surprise_of(count, all, 1 / ranks);
      if (surprise < found[rank].second) continue;
      SlowRank slow = summary_of(rank, own, delays.at(rank));
      slow.pauses = true;
      slow.period = period_of(own);
      found[rank] = {slow, surprise};
    }
  }
  for (auto& [rank, pausing] : found) pausing.second -= std::log(tries);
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
  const auto costs = [&](const SlowRank& slow, double share) {
    return slow.lost_seconds >= share * step_seconds * static_cast<double>(slow.all_readings);
  };
  const auto costs_enough = [&](const SlowRank& slow) {
    return costs(slow, settings.steps.least_cost);
  };
  SlowRanks result{.has_enough_steps = true};
  const Delays pauses = pauses_of(delays, least);
  std::map<int, SlowRank> found;
  for (const auto& [rank, pausing] : pausing_ranks(delays, pauses, least)) {
    const auto& [slow, surprise] = pausing;
    if (surprise >= needed) {
      found[rank] = slow;
    } else if (costs(slow, least) &&
               slow.lost_seconds > result.by_chance.value_or(SlowRank()).lost_seconds) {
      result.by_chance = slow;
    }
  }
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
