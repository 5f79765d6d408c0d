#include "ringfault/sim/plan/rollback.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ringfault::planning {

void Rollback::Outcome::add(const Outcome& other, double weight) {
  intervals += weight * other.intervals;
  steps += weight * other.steps;
  search_seconds += weight * other.search_seconds;
  proof_seconds += weight * other.proof_seconds;
  left += weight * other.left;
}

Rollback::Rollback(const Job& job, Step checkpoint, double probability)
    : job_(job),
      checkpoint_(static_cast<double>(checkpoint)),
      probability_(probability),
      log_quiet_(std::log1p(-probability)),
      restart_factor_(std::exp(job.fail_stop_rate * job.restart)),
      whole_replay_(replay_of(checkpoint_)) {}

// Every fail-stop starts it again, after a restart that can fail too.
double Rollback::replay_of(double steps) const {
  const double rate = job_.fail_stop_rate;
  const double seconds = job_.load + steps * job_.step;
  return rate > 0 ? restart_factor_ * std::expm1(rate * seconds) / rate : seconds;
}

double Rollback::steps_to_firing(double steps) const {
  return probability_ > 0 ? -std::expm1(steps * log_quiet_) / probability_ : steps;
}

const Rollback::Walk& Rollback::walk(Step intervals, Step unchecked) {
  std::vector<Walk>& walks = walks_[std::max<Step>(unchecked, kCleanInARow)];
  if (walks.empty()) walks.emplace_back();
  if (std::ssize(walks) > intervals) return walks[intervals];
  const double clean = std::exp(checkpoint_ * log_quiet_);
  const double seconds = replay_of(steps_to_firing(checkpoint_));
  for (Step number = std::ssize(walks); number <= intervals; ++number) {
    const Walk& last = walks.back();
    Walk next{.going = {}, .stopped_oldest = last.stopped_oldest, .seconds = last.seconds};
    for (int run = 0; run <= kCleanInARow; ++run) {
      const int longer = std::min(run + 1, kCleanInARow);
      next.seconds += last.going[run] * seconds;
      next.going[0] += last.going[run] * (1 - clean);
      next.going[longer] += last.going[run] * clean;
      next.oldest[longer] += last.oldest[run] * clean;
    }
    next.oldest[0] = next.going[0] * static_cast<double>(number);
    if (number >= unchecked) {
      next.stopped_oldest += next.oldest.back();
      next.going.back() = next.oldest.back() = 0;
    }
    walks.push_back(next);
  }
  return walks[intervals];
}

Rollback::Outcome Rollback::by_ledger(Place place, double latency) {
  const Step reach = job_.keep_checkpoints - 1;
  const Walk& between = walk(std::clamp<Step>(place.corrupted - 1, 0, reach), place.unchecked);
  Outcome outcome{between.stopped_oldest, place.steps, between.seconds, 0, 1};
  if (place.corrupted > 0) outcome.search_seconds += replay_of(steps_to_firing(place.steps));
  if (place.corrupted > reach) {
    outcome.intervals += std::accumulate(between.oldest.begin(), between.oldest.end(), 0.0);
    return outcome;
  }
  const double found = std::accumulate(between.going.begin(), between.going.end(), 0.0);
  const auto number = static_cast<double>(place.corrupted);
  const Step last = std::min(reach, std::max(place.corrupted + kCleanInARow, place.unchecked));
  outcome.search_seconds += found * replay_of(number * checkpoint_ + place.steps - latency);
  outcome.proof_seconds = found * static_cast<double>(last - place.corrupted) * whole_replay_;
  outcome.intervals += found * number;
  outcome.left = std::max(0.0, 1 - found);
  return outcome;
}

// The check runs in multiples of `every`, so the alarm's step lies 1 to `places` times `spacing`
// after a checkpoint. The places fall into three ranges, with one outcome each.
Rollback::Outcome Rollback::after_alarm(Step every, double latency) {
  const auto spacing = static_cast<double>(std::gcd(every, static_cast<Step>(checkpoint_)));
  const double places = checkpoint_ / spacing;
  const auto since_clean = static_cast<double>(every - 1);
  const auto turn = [&](double back) { return std::floor(std::fmod(back, checkpoint_) / spacing); };
  const double turns[] = {turn(latency), turn(since_clean)};
  Outcome mean;
  double low = 0;
  for (const double high : {std::min(turns[0], turns[1]), std::max(turns[0], turns[1]), places}) {
    if (high == low) continue;
    const Place place{spacing * (low + 1 + high) / 2,
                      static_cast<Step>(latency / checkpoint_) + (high <= turns[0] ? 1 : 0),
                      static_cast<Step>(since_clean / checkpoint_) + (high <= turns[1] ? 1 : 0)};
    const Step plain = std::min(place.unchecked, job_.keep_checkpoints - 1);
    mean.add(job_.window == Window::ledger ? by_ledger(place, latency)
                                           : Outcome{static_cast<double>(plain), place.steps, 0, 0,
                                                     place.corrupted > plain ? 1.0 : 0.0},
             (high - low) / places);
    low = high;
  }
  return mean;
}

}  // namespace ringfault::planning
