#pragma once

#include "ringfault/core/function_ref.hpp"
#include "ringfault/core/statistics.hpp"
#include "ringfault/plan/job_model.hpp"

namespace ringfault::plan {

// Many drawn runs of the whole job.
struct MonteCarlo {
  struct Estimate {
    double mean = 0;
    Interval interval;
  };

  // It needs two runs. `done` is told of each.
  static MonteCarlo of(const JobModel& job, const Intervals& intervals, std::int64_t runs,
                       std::uint64_t seed, FunctionRef<void(std::int64_t)> done);

  // An estimate, by the forecast.
  static double events_in_a_run(const JobModel& job, const Intervals& intervals);

  std::int64_t runs = 0;
  Estimate lost_seconds, recoveries, escapes, false_alarms, steps_run;
  // The share of the runs with an escape.
  Estimate unseen_chance;
};

}  // namespace ringfault::plan
