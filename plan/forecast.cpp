#include "ringfault/plan/forecast.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "ringfault/plan/latency.hpp"
#include "ringfault/plan/rollback.hpp"

// Fail-stops come at the rate λ and cost a restart R. Silent faults begin at the rate μ, and then
// fire in a share q of the steps. The job has N steps of time t. Check j takes c_j in every k_j
// steps, and a checkpoint takes C in every m.
//
// 1. Fail-stops. With τ = m (t + Σ c_j / k_j), an interval takes Daly's T = e^(λR) (e^(λ(τ + C)) -
// 1) / λ, and a background write of W multiplies that by e^(λW). Each step is run g ≥ 1 times on
// average.
//
// 2. Latency. A check that sees a kind with the chance d meets its first step with the chance 1 /
// k, and misses it in a later run with b = 1 - q d. Repeated steps make that b / (g - (g - 1) b).
// The products of these over the runs in l steps give the distribution of the steps L from the
// first corruption to the alarm. A rarer check runs only where the more frequent do, so two that
// see the same firings count once.
//
// 3. Rollback. The alarm falls evenly on the multiples of gcd(k, m) in an interval. Its place and L
// give the interval of the first corruption. Each one between is clean with about (1 - q)^m, and a
// recurrence over the clean ones since the last firing gives the replay time B, the steps undone A,
// and the chance to stop short.
//
// 4. All faults. Let ν = g μ τ / m faults begin for each step of progress, let the share D be
// found, and x = ν D m. A step stands if no rollback covers it, so the job runs G = N e^(νA - x/2)
// (e^x - 1) / x steps. It takes G T / m and ν G (B + D R), except that an interval which an alarm
// ends has no write, and steps that two rollbacks share are replayed once. With E escapes, the risk
// is 1 - e^(-E).
namespace ringfault::plan {
namespace {

// (e^x - 1) / x.
double growth(double x) {
  return x == 0 ? 1 : std::expm1(x) / x;
}

// The job without silent faults. This is Daly's model, with false alarms as one more way to fail.
struct Pace {
  struct Passage {
    double seconds, steps_run;
    // Returns to the checkpoint, and those of them that false alarms caused.
    double setbacks, false_alarms;
  };

  Pace(const JobModel& planned, const Intervals& intervals) : job(planned) {
    const auto interval = static_cast<double>(intervals.checkpoint);
    for (std::size_t i = 0; i < job.checks.size(); ++i) {
      if (intervals.checks[i] == Intervals::kNever) continue;
      const CheckModel& check = job.checks[i];
      const auto every = static_cast<double>(intervals.checks[i]);
      checks += intervals.seconds_of(check) / every;
      if (check.clears) {
        cleared += check.false_alarm / every;
        continue;
      }
      // A run that raised one has to be passed again.
      const double span = std::min(every, interval);
      const double odds = check.false_alarm / (1 - check.false_alarm);
      const double rate = std::log1p(odds * span / every) / span;
      uncleared += rate;
      late +=
          rate * static_cast<double>(std::gcd(intervals.checks[i], intervals.checkpoint) - 1) / 2;
    }
    step = job.step * (1 + cleared) + checks;
    hazard = job.fail_stop_rate * step + uncleared;
  }

  // From a checkpoint through so many steps and then a write of so many seconds, all unbroken.
  Passage through(double steps, double write) const {
    const double rate = job.fail_stop_rate;
    const double run = std::exp(rate * write) * steps * growth(hazard * steps) / growth(hazard);
    const double setbacks = std::expm1(hazard * steps + rate * write);
    return {run * (1 + late) * std::exp(hazard) * step * growth(-rate * step) +
                write * growth(rate * write) + setbacks * restart(),
            run * (1 + late), setbacks, run * std::expm1(uncleared)};
  }

  // A whole interval. A fail-stop during the background write also undoes the interval, so each
  // try must last that much longer.
  Passage whole(double steps) const {
    const Passage plain = through(steps, job.checkpoint);
    const double tries = std::exp(job.fail_stop_rate * job.background_write);
    return {plain.seconds * tries, plain.steps_run * tries, plain.setbacks * tries,
            plain.false_alarms * tries};
  }

  double restart() const { return job.restart * growth(job.fail_stop_rate * job.restart); }

  const JobModel& job;
  // For each step: the seconds of checks, and the two kinds of false alarm.
  double checks = 0, cleared = 0, uncleared = 0;
  // The further steps that false alarms undo, since checks that are in phase with the checkpoints
  // run late in an interval.
  double late = 0;
  // The mean step with its checks, and minus the logarithm of its chance to stand.
  double step = 0, hazard = 0;
};

// Means over all silent faults, found or not.
struct FaultMeans {
  RollbackModel::Outcome rollback;
  double found = 0, latency = 0;
  double escapes = 0;
  // Of faults that fire once, which another fault's rollback can still undo.
  double erasable_escapes = 0;
};

// `kept` is the share of the steps run that no fail-stop undoes.
void add_kind(const JobModel& job, const Intervals& intervals, const Latency& kind, double share,
              double kept, FaultMeans& means) {
  const auto interval = static_cast<double>(intervals.checkpoint);
  const double probability = kind.unseen_probability();
  // A fail-stop before both the alarm and the next checkpoint erases the corruption, unless the
  // fault fires again when that interval is repeated.
  const double erasable = (1 - kept) * std::pow(1 - probability, interval);
  RollbackModel rollback(job, intervals, kind.probability(), probability);
  FaultMeans sums;
  double never = 1;
  double standing = 0;
  for (const auto& [every, latency, chance] :
       kind.alarms(job.steps, intervals.checkpoint, reachable_checkpoints(job, intervals))) {
    const double unexposed = std::max(0.0, 1 - latency / interval);
    const double stands = chance * (1 - erasable * (1 - unexposed * unexposed));
    // The job may end first.
    const double found = stands * (1 - latency / static_cast<double>(job.steps));
    never -= chance;
    standing += stands;
    sums.found += found;
    sums.latency += found * latency;
    if (found > 0) sums.rollback.add(rollback.after_alarm(every, latency), found);
  }
  standing += std::max(0.0, never) * (1 - erasable);
  // After an erasure a bad GPU starts over, and a fault that fires once is gone.
  const bool once = kind.probability() == 0;
  const double weight = once ? share : share / standing;
  means.rollback.add(sums.rollback, weight);
  means.found += weight * sums.found;
  means.latency += weight * sums.latency;
  (once ? means.erasable_escapes : means.escapes) +=
      weight * (std::max(0.0, standing - sums.found) + sums.rollback.left);
}

// On the useful time alone. Or else faults that no check sees would pay for needless checkpoints,
// since those save a few steps in which a GPU could go bad.
double charge_for_escapes(const JobModel& job, const FaultMeans& fault, double kept) {
  const double faults = job.silent_rate * job.useful_seconds();
  return faults * (fault.escapes + fault.erasable_escapes / kept) * job.escape_cost *
         job.useful_seconds();
}

// Nothing, once the charge for escapes is past `most`. The kinds that the frequent checks see least
// come first, so that is soon known.
std::optional<FaultMeans> means_of_faults(const JobModel& job, const Intervals& intervals,
                                          double kept, double most) {
  std::map<Latency, double> shares;
  for (const FaultKind& kind : job.kinds) shares[Latency(job, intervals, kind, kept)] += kind.share;
  std::multimap<double, const std::pair<const Latency, double>*> in_order;
  for (const auto& entry : shares) in_order.emplace(entry.first.hazard(), &entry);
  FaultMeans means;
  for (const auto& [hazard, entry] : in_order) {
    add_kind(job, intervals, entry->first, entry->second, kept, means);
    if (charge_for_escapes(job, means, kept) > most) return std::nullopt;
  }
  return means;
}

}  // namespace

Forecast Forecast::of(const JobModel& job, const Intervals& intervals, double most) {
  const Pace pace(job, intervals);
  const auto steps = static_cast<double>(job.steps);
  const auto interval = static_cast<double>(intervals.checkpoint);
  const Pace::Passage whole = pace.whole(interval);
  const double kept = interval / whole.steps_run;
  const double spare = most - (steps / interval * whole.seconds - job.useful_seconds());
  const auto means =
      spare >= 0 ? means_of_faults(job, intervals, std::min(kept, 1.0), spare) : std::nullopt;
  if (!means) return {.cost = kEndlessCost};
  const FaultMeans& fault = *means;

  // A step stands if it lies in no fault's rollback, and two rollbacks can overlap. The first
  // factor is exact for faults that are found at once.
  const double faults_a_step = job.silent_rate * (job.step + pace.checks) / kept;
  const double undone = fault.rollback.intervals * interval + fault.rollback.steps;
  const double found_an_interval = faults_a_step * fault.found * interval;
  const double gross =
      steps * growth(found_an_interval) * std::exp(faults_a_step * undone - found_an_interval / 2);

  Forecast forecast;
  Lost& lost = forecast.lost;
  forecast.silent_faults = faults_a_step * gross;
  forecast.recoveries = forecast.silent_faults * fault.found;
  forecast.escapes = faults_a_step * (gross * fault.escapes + steps * fault.erasable_escapes);
  forecast.false_alarms = gross * (pace.cleared / kept + whole.false_alarms / interval);
  forecast.overlap = faults_a_step * std::max(undone, fault.latency);
  if (forecast.recoveries > 0) {
    const double part = pace.through(fault.rollback.steps / fault.found, 0).seconds;
    // Steps that two rollbacks share are searched and done again only once.
    const double apart = (gross - steps) / undone;
    lost.rework = apart * (fault.rollback.intervals * whole.seconds + fault.found * part);
    lost.replays = apart * fault.rollback.search_seconds +
                   forecast.silent_faults * fault.rollback.proof_seconds;
    lost.restarts = forecast.recoveries * pace.restart();
    forecast.mean_latency = fault.latency / fault.found;
  }
  lost.checks = steps * pace.checks;
  lost.checkpoints = steps / interval * job.checkpoint;
  const double setbacks =
      std::max(0.0, steps / interval * (whole.seconds - job.checkpoint - interval * pace.step));
  const double false_share = whole.setbacks > 0 ? whole.false_alarms / whole.setbacks : 0;
  lost.false_alarms = steps * pace.cleared * job.step + setbacks * false_share;
  lost.fail_stops = whole.setbacks > 0 ? setbacks * std::max(0.0, 1 - false_share) : 0;

  forecast.wall_seconds = job.useful_seconds() + lost.total();
  forecast.goodput = job.useful_seconds() / forecast.wall_seconds;
  forecast.fail_stops = job.fail_stop_rate * forecast.wall_seconds;
  forecast.cost = lost.total() + charge_for_escapes(job, fault, kept);
  if (!std::isfinite(forecast.cost)) return {.cost = kEndlessCost};
  return forecast;
}

}  // namespace ringfault::plan
