#include "ringfault/link/doctor/rank_delays.hpp"

#include <cmath>

#include "ringfault/link/doctor/track.hpp"

namespace ringfault::doctor {
namespace {

using readers::RankTime;

double known_or_not(std::optional<float> seconds) {
  return seconds && std::isfinite(*seconds) && *seconds >= 0 ? *seconds : kUnknown;
}

// For each rank, the median of the others' values. All are unknown if one value is.
Track medians_of_others(const Track& values) {
  Track medians(values.size(), kUnknown), sorted = values;
  if (known_in(values) < std::ssize(values)) return medians;
  std::ranges::sort(sorted);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto other = [&](std::size_t place) {
      return sorted[place + (values[i] <= sorted[place] ? 1 : 0)];
    };
    medians[i] = (other((values.size() - 2) / 2) + other((values.size() - 1) / 2)) / 2;
  }
  return medians;
}

}  // namespace

void for_each_group(const readers::Run& run, const std::function<void(RankGroup)>& visit) {
  if (run.steps.empty()) return;
  const auto first = run.steps.front().step, last = run.steps.back().step;
  const bool has_compute = std::ranges::any_of(run.rank_times, [](const RankTime& time) {
    return time.compute_seconds || time.wait_seconds;
  });
  std::vector<const RankTime*> times;
  for (const RankTime& time : run.rank_times) {
    const bool is_within = time.step >= first && time.step <= last.value_or(time.step);
    const auto seconds = has_compute || run.guard.ranks > 0 ? time.compute_seconds : time.seconds;
    if (is_within && known_or_not(seconds) > 0) times.push_back(&time);
  }
  const auto key = [](const RankTime* time) {
    return std::tuple(time->step, time->stage, time->rank);
  };
  std::ranges::sort(times, {}, key);
  // A file may be given twice, under two names.
  const auto is_same = [&](const RankTime* one, const RankTime* other) {
    return key(one) == key(other);
  };
  times.erase(std::unique(times.begin(), times.end(), is_same), times.end());
  for (auto begin = times.begin(); begin != times.end();) {
    const auto end = std::find_if(begin, times.end(), [&](const RankTime* time) {
      return time->step != (*begin)->step || time->stage != (*begin)->stage;
    });
    if (end - begin > 1) visit({begin, end});
    begin = end;
  }
}

double rest_of(const RankTime& time) {
  return known_or_not(time.seconds) - known_or_not(time.compute_seconds) -
         known_or_not(time.wait_seconds);
}

Delays delays_of(const readers::Run& run, SlowRank::Part part) {
  Delays delays;
  for_each_group(run, [&](RankGroup group) {
    Track compute, own, waits;
    for (const RankTime* time : group) {
      compute.push_back(
          known_or_not(time->compute_seconds ? time->compute_seconds : time->seconds));
      own.push_back(part == SlowRank::Part::compute ? compute.back() : rest_of(*time));
      waits.push_back(known_or_not(time->wait_seconds));
    }
    const Track usual = medians_of_others(compute), others = medians_of_others(own),
                waited = medians_of_others(waits);
    for (std::size_t i = 0; i < group.size() && !std::isnan(others[i]); ++i) {
      delays[group[i]->rank].push_back({group[i]->step, static_cast<float>(own[i] - others[i]),
                                        static_cast<float>(usual[i]),
                                        static_cast<float>(waited[i] - waits[i])});
    }
  });
  return delays;
}

}  // namespace ringfault::doctor
