#include "ringfault/plan/monte_carlo.hpp"

#include <algorithm>

#include "ringfault/plan/forecast.hpp"
#include "ringfault/plan/job_run.hpp"

namespace ringfault::plan {

double MonteCarlo::events_in_a_run(const JobModel& job, const Intervals& intervals) {
  const Forecast forecast = Forecast::of(job, intervals);
  return forecast.wall_seconds / job.step / static_cast<double>(intervals.checkpoint) +
         forecast.fail_stops + forecast.false_alarms +
         forecast.silent_faults * (1 + forecast.mean_latency);
}

MonteCarlo MonteCarlo::of(const JobModel& job, const Intervals& intervals, std::int64_t runs,
                          std::uint64_t seed, FunctionRef<void(std::int64_t)> done) {
  const RandomStream stream(seed, Purpose::sampling);
  std::vector<JobRun::Result> results;
  double corrupted = 0;
  for (std::int64_t run = 0; run < runs; ++run) {
    results.push_back(JobRun(job, intervals, RandomSequence(stream, run, 0)).run());
    results.back().seconds -= job.useful_seconds();
    corrupted += results.back().escapes > 0 ? 1 : 0;
    done(run + 1);
  }
  const auto estimate = [&](double JobRun::Result::*field) {
    std::vector<double> values;
    values.reserve(results.size());
    for (const JobRun::Result& result : results) values.push_back(result.*field);
    const Interval interval = interval_of_mean(values);
    return Estimate{(interval.low + interval.high) / 2,
                    {std::max(0.0, interval.low), interval.high}};
  };
  const auto count = static_cast<double>(runs);
  return {runs,
          estimate(&JobRun::Result::seconds),
          estimate(&JobRun::Result::recoveries),
          estimate(&JobRun::Result::escapes),
          estimate(&JobRun::Result::false_alarms),
          estimate(&JobRun::Result::steps),
          {corrupted / count, wilson_interval(corrupted, count)}};
}

}  // namespace ringfault::plan
