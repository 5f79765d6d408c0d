#pragma once

#include <functional>
#include <span>

#include "ringfault/link/doctor/diagnosis.hpp"

// Each rank's times beside those of the other ranks in the same step and pipeline stage.
namespace ringfault::doctor {

// The times of one step's ranks in one stage. Each has a compute time, or else a step time.
using RankGroup = std::span<const readers::RankTime* const>;

// Calls `visit` in the order of the steps, for each group of two ranks or more within the run.
void for_each_group(const readers::Run& run, const std::function<void(RankGroup)>& visit);

// The part of a step in which a rank neither computes nor waits. Unknown without all three times.
double rest_of(const readers::RankTime& time);

// By how much one rank took longer in one step than the median of the other ranks.
struct Delay {
  double share() const { return seconds / usual; }

  std::int64_t step = 0;
  float seconds = 0;
  // The other ranks' compute time.
  float usual = 0;
  // How much longer than this rank they waited. It may be unknown.
  float waited = 0;
};

// By rank, and then in the order of the steps.
using Delays = std::map<int, std::vector<Delay>>;
Delays delays_of(const readers::Run& run, SlowRank::Part part);

}  // namespace ringfault::doctor
