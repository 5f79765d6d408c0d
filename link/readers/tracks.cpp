#include "ringfault/link/readers/tracks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <tuple>

namespace ringfault::readers {
namespace {

// A series says more than one reading, and then the better source counts.
auto merit_of(const Track* track) {
  const Series& series = track->series;
  const bool gives_rates = series.size() > 1 && series.clock() != Clock::none;
  return std::tuple(gives_rates, gives_rates && series.clock() >= Clock::relative,
                    series.size() > 2 && gives_rates, -track->meaning.choice, series.size());
}

// Whether it rises, and how high it gets.
std::pair<bool, double> losses_in(const Track& track) {
  const Count count = Count::of(track.series, "", track.meaning.ceiling);
  return {count.growth && count.growth->increase > 0,
          std::ranges::max(track.series.readings(), {}, &Reading::value).value};
}

// Whether the other track is known to have the later reading.
bool is_older(const Track& one, const Track& other) {
  return one.series.clock() == other.series.clock() &&
         one.series.readings().back().time < other.series.readings().back().time;
}

// Of two tracks of one subject, the track with the worse news is judged.
bool is_worse(const Track& one, const Track& other) {
  const MetricInfo::Subject& subject = one.meaning.subject;
  if (subject.quantity == Quantity::up)
    return one.series.last() < other.series.last() && !is_older(one, other);
  // Tools round a speed differently, as in 40G and 32G for InfiniBand's QDR.
  if (subject.quantity == Quantity::bits_per_second)
    return one.series.last() < 0.75 * other.series.last().value_or(0) && !is_older(one, other);
  if (!one.meaning.counts_losses()) return false;
  // Tools differ in what they count as the link going down.
  if (subject.counter >= Counter::link_downs && one.meaning.choice != other.meaning.choice)
    return false;
  const auto others = losses_in(other);
  return !others.first && losses_in(one) > others;
}

Track* best_of(std::span<Track* const> rivals, const PortBuilder& port,
               std::vector<std::string>& notes) {
  const auto file_of = [&](const Track* track) {
    return track->file.empty() ? port.files.front() : track->file;
  };
  Track* best = *std::ranges::max_element(rivals, {}, merit_of);
  for (Track* track : rivals) {
    if (track == best) continue;
    if (best->meaning.subject.counter == Counter::line_errors) {
      // These are counters of different errors, and not readings of one.
      if (is_worse(*track, *best)) best = track;
    } else if (is_worse(*track, *best)) {
      const bool may_be_older = track->series.clock() < best->series.clock();
      notes.push_back(fmt::format(
          "{}: its '{}' shows more trouble than the other readings, and is judged{}",
          file_of(track), track->meaning.name,
          may_be_older ? "; it has no time, so if it is older, put the time in its name" : ""));
      best = track;
    } else if (track->series.clock() < Clock::relative && best->series.clock() >= Clock::relative &&
               track->meaning.is_telling() && track->series.last() != best->series.last()) {
      notes.push_back(file_of(track) +
                      ": has no time, so it is left out where other readings have one; put the "
                      "time in its name");
    }
  }
  return best;
}

// As if it had never fallen, for a fall in one part is no reset of a sum.
std::vector<Reading> unbroken(const Count& count) {
  std::vector<Reading> readings = count.readings.readings();
  const auto falls = [](Reading one, Reading next) {
    return next.value < one.value && next.value != Count::kBreak;
  };
  if (count.clock() == Clock::none || std::ranges::adjacent_find(readings, falls) == readings.end())
    return readings;
  readings.resize(1);
  for (const Increment& increment : count.increments()) {
    const double value = readings.back().value;
    if (increment.begin > readings.back().time) readings.push_back({increment.begin, value});
    readings.push_back({increment.end, value + increment.increase});
  }
  return readings;
}

}  // namespace

std::vector<Track*> best_tracks(PortBuilder& port, std::vector<std::string>& notes) {
  std::map<MetricInfo::Subject, std::vector<Track*>> rivals;
  for (auto& [key, track] : port.tracks) {
    if (!track.series.empty()) rivals[key.subject].push_back(&track);
  }
  std::vector<Track*> best;
  best.reserve(rivals.size());
  for (const auto& [subject, tracks] : rivals) best.push_back(best_of(tracks, port, notes));
  return best;
}

Count sum_of(const std::vector<const Count*>& parts, std::string origin,
             const std::shared_ptr<Series::Times>& times) {
  std::vector<Reading> sums = unbroken(*parts.front());
  for (std::size_t part = 1; part < parts.size(); ++part) {
    if (parts[part]->clock() != parts.front()->clock()) return {};
    const std::vector<Reading> more = unbroken(*parts[part]);
    std::size_t kept = 0;
    for (std::size_t i = 0, j = 0; i < sums.size() && j < more.size(); ++i) {
      while (j + 1 < more.size() && more[j].time < sums[i].time) ++j;
      if (more[j].time > sums[i].time || more[j].time < sums[i].time) continue;
      sums[kept++] = {sums[i].time, sums[i].value == Count::kBreak ? Count::kBreak
                                                                   : sums[i].value + more[j].value};
      ++j;
    }
    sums.resize(kept);
  }
  Series series(parts.front()->clock(), times);
  for (const Reading& reading : sums) series.add(reading.time, reading.value);
  Count sum = Count::of(std::move(series), std::move(origin));
  double total = 0;
  for (const Count* part : parts) {
    total += part->total.value_or(0);
    sum.resets = std::max(sum.resets, part->resets);
  }
  sum.total = total;
  return sum;
}

}  // namespace ringfault::readers
