#include <algorithm>
#include <cmath>

#include "ringfault/link/readers/series.hpp"

namespace ringfault::readers {
namespace {

struct Breaks {
  int resets = 0, wraps = 0;
};

// A fall is a wrap if going over the top at 32, 48 or 64 bits explains it by an increase like those
// beside it. Taking a reset for a wrap would invent billions of errors.
std::optional<double> increase_over_wrap(const std::vector<Reading>& readings, std::size_t at) {
  const Reading &before = readings[at - 1], &after = readings[at];
  double usual = 0;
  for (std::size_t i = at > 4 ? at - 4 : 1; i < std::min(at + 5, readings.size()); ++i) {
    if (readings[i - 1].value < 0) continue;
    const double longer = (after.time - before.time) / (readings[i].time - readings[i - 1].time);
    usual =
        std::max(usual, (readings[i].value - readings[i - 1].value) * (longer > 1 ? longer : 1));
  }
  for (const double top : {0x1p32, 0x1p48, 0x1p64}) {
    if (before.value >= top) continue;
    const double increase = top - before.value + after.value;
    const double allowed = readings.size() == 2 ? top / 1024 : 4 * usual + 1024;
    return increase <= allowed ? std::optional(increase) : std::nullopt;
  }
  return std::nullopt;
}

// Failed reads show as a few zeros in a total that then goes on where it was. Counts with zeros on
// both of their sides are no such total.
bool is_dropout(const std::vector<Reading>& readings, std::size_t before, std::size_t at) {
  constexpr std::size_t kMostFailedReads = 3;
  std::size_t back = at;
  while (back < readings.size() && back <= before + kMostFailedReads && readings[back].value == 0)
    ++back;
  if (back == at || back == readings.size() || readings[back].value < readings[before].value)
    return false;
  const bool held_before = before == 0 || readings[before - 1].value != 0;
  const bool held_after = back + 1 < readings.size() && readings[back + 1].value != 0;
  return held_before || held_after;
}

template <class Visit>
Breaks visit_increments(const std::vector<Reading>& readings, double ceiling, const Visit& visit) {
  Breaks breaks;
  for (std::size_t i = 1, from = 0; i < readings.size(); ++i) {
    const Reading &before = readings[from], &after = readings[i];
    const bool falls = after.value < before.value;
    if (falls && is_dropout(readings, from, i)) continue;
    from = i;
    if (before.value == Count::kBreak || after.value == Count::kBreak) continue;
    if (!falls) {
      if (ceiling == 0 || before.value != ceiling)
        visit(Increment{before.time, after.time, after.value - before.value});
    } else if (const auto increase =
                   ceiling == 0 ? increase_over_wrap(readings, i) : std::nullopt) {
      ++breaks.wraps;
      visit(Increment{before.time, after.time, *increase});
    } else {
      ++breaks.resets;
      // A total that slips back a little is a stale reading, and was not all counted anew.
      if (after.value > 0 && after.value < 0.99 * before.value)
        visit(Increment{before.time, after.time, after.value});
    }
  }
  return breaks;
}

}  // namespace

Count Count::of(Series readings, std::string origin, double ceiling) {
  Count count{.total = readings.last(), .origin = std::move(origin)};
  const std::vector<Reading> all = readings.readings();
  count.readings = std::move(readings);
  if (all.empty()) return count;
  const double highest = std::ranges::max(all, {}, &Reading::value).value;
  const bool stuck = all.size() == 1 || all[all.size() - 2].value == highest;
  if (ceiling > 0 && highest == ceiling) {
    count.ceiling = ceiling;
  } else if ((highest == 0x1p32 - 1 || highest == 0x1p64) && (stuck || count.total == highest)) {
    count.ceiling = highest;
  }
  count.saturated = count.ceiling > 0 && count.total == count.ceiling;
  double increase = 0, seconds = 0;
  bool any = false;
  const Breaks breaks = visit_increments(all, count.ceiling, [&](const Increment& increment) {
    increase += increment.increase;
    seconds += increment.end - increment.begin;
    any = true;
  });
  count.resets = breaks.resets;
  count.wraps = breaks.wraps;
  if (any) count.growth = {increase, std::isnan(seconds) ? std::nullopt : std::optional(seconds)};
  return count;
}

std::vector<Increment> Count::increments() const {
  std::vector<Increment> result;
  if (clock() == Clock::none) return result;
  result.reserve(readings.size());
  visit_increments(readings.readings(), ceiling,
                   [&](const Increment& increment) { result.push_back(increment); });
  return result;
}

}  // namespace ringfault::readers
