#pragma once

#include <cmath>
#include <limits>

#include "ringfault/plan/job_model.hpp"

namespace ringfault::plan {

// What a job can expect with some intervals, by formula.
struct Forecast {
  // Seconds of the whole job.
  struct Lost {
    double checks = 0, checkpoints = 0, false_alarms = 0, fail_stops = 0;
    // To silent faults: the steps that are done again, the ledger's replays, and the restarts.
    double rework = 0, replays = 0, restarts = 0;

    double total() const {
      return checks + checkpoints + false_alarms + fail_stops + rework + replays + restarts;
    }
  };

  static constexpr double kEndlessCost = std::numeric_limits<double>::infinity();

  // A job that never ends has the endless cost and no other figure. So may one that costs more than
  // `most`, which spares a search most of its work.
  static Forecast of(const JobModel& job, const Intervals& intervals, double most = kEndlessCost);

  double unseen_chance() const { return -std::expm1(-escapes); }

  Lost lost;
  double wall_seconds = 0, goodput = 0;
  // Expected numbers. An escape is a fault that leaves corruption in the job's result.
  double fail_stops = 0, silent_faults = 0, recoveries = 0, escapes = 0, false_alarms = 0;
  // Of the faults that are found before the job ends, in steps from the first that they corrupt.
  double mean_latency = 0;
  // How many other faults begin while one is unseen, or in the steps that its rollback undoes.
  double overlap = 0;
  // What is minimised: the seconds lost, and those that the escapes are worth.
  double cost = 0;
};

}  // namespace ringfault::plan
