#include "ringfault/link/readers/port_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/link/readers/error_words.hpp"

namespace ringfault::readers {
namespace {

int falls_in(const std::vector<Reading>& readings) {
  int falls = 0;
  for (std::size_t i = 1; i < readings.size(); ++i)
    falls += readings[i].value < readings[i - 1].value ? 1 : 0;
  return falls;
}

bool contradict(const Track& one, const Track& other) {
  const std::vector<Reading> first = one.series.readings(), second = other.series.readings();
  std::vector<Reading> both(first.size() + second.size());
  std::ranges::merge(first, second, both.begin(), {}, &Reading::time, &Reading::time);
  const auto differ = [](Reading left, Reading right) {
    return left.time == right.time && left.value != right.value;
  };
  if (std::ranges::adjacent_find(both, differ) != both.end()) return true;
  // Between two long series, one fall is a reset.
  const int allowed = falls_in(first) + falls_in(second) + (both.size() > 4 ? 1 : 0);
  return one.meaning.counts() && falls_in(both) > allowed;
}

}  // namespace

void warn_of_unknown(Warnings& warnings, std::string_view name, std::optional<double> count) {
  constexpr std::size_t kMostWarnings = 100;
  // mlxlink writes 15E-255 for 0, and drivers give all ones for a counter that they lack.
  if (!(count > 1e-200 && count < 0x1p64)) return;
  const bool of_link = may_count_link_faults(name), of_errors = seems_to_count_errors(name);
  // The counters that name errors of the link matter most, so the others leave room for them.
  const bool is_urgent = of_link && of_errors;
  if ((!of_link && !of_errors) || warnings.size() >= kMostWarnings / (is_urgent ? 1 : 2)) return;
  name = name.substr(0, 80);
  const char* meaning = is_urgent ? "it seems to count errors, but its meaning is not known"
                        : of_link ? "its meaning is not known, so it may count faults of the link"
                                  : "it seems to count errors above the link";
  // Warnings are shown in the order of their keys.
  const std::string subject = fmt::format("{} {}", is_urgent ? "errors" : "other", name);
  warnings[{std::string(of_link ? "unknown_counter" : kAboveLink), subject}] =
      fmt::format("{} has reached {}; {}", name, count.value_or(0), meaning);
}

void Track::add(double time, double value) {
  if (series.clock() >= Clock::relative) time += timing.offset;
  if (!timing.keeps(series.clock(), time)) return;
  if (meaning.counts()) {
    // Drivers give all ones for a counter that they lack.
    if (!(value >= 0 && value < 0x1p64)) {
      last_missing = std::max(last_missing, time);
      return;
    }
  } else {
    const Quantity quantity = meaning.subject.quantity;
    if (meaning.milliwatts && !meaning.is_flag()) value = dbm_of(value);
    if (!std::isfinite(value) && !(meaning.is_power() && value < 0)) return;
    if (quantity <= Quantity::seconds_since_clear && value < 0) return;
    if (quantity <= Quantity::predicted_frame_loss_ratio && value > 1) return;
    if ((quantity == Quantity::bits_per_second || quantity == Quantity::width) && value == 0)
      return;
    // mlxlink's 15E-255.
    if (value > 0 && value < 1e-200) value = 0;
  }
  series.add(time, value * meaning.scale);
}

Track& PortBuilder::track(const MetricInfo& meaning, Clock clock) {
  const auto [entry, fresh] = tracks.try_emplace({meaning.subject, meaning.choice, clock});
  if (fresh) entry->second = {meaning, timing, Series(clock, times)};
  return entry->second;
}

void PortBuilder::absorb(PortBuilder&& later) {
  for (auto& [key, track] : later.tracks) {
    const auto found = tracks.find(key);
    if (track.file.empty()) track.file = later.files.front();
    if (found == tracks.end()) {
      tracks.emplace(key, std::move(track));
      continue;
    }
    found->second.file = track.file;
    found->second.last_missing = std::max(found->second.last_missing, track.last_missing);
    for (const Reading& reading : track.series.readings())
      found->second.series.add(reading.time, reading.value);
  }
  later.tracks.clear();
  for (const auto& [key, text] : later.texts) texts[key] = text;
  for (const auto& [key, text] : later.warnings) warnings[key] = text;
  for (const std::string& file : later.files) {
    if (files.empty() || files.back() != file) files.push_back(file);
  }
  by_step = by_step || later.by_step;
}

bool PortBuilder::clashes_with(const PortBuilder& other) const {
  return std::ranges::any_of(tracks, [&](const auto& entry) {
    const auto found = other.tracks.find(entry.first);
    if (found == other.tracks.end() || entry.second.series.empty() || found->second.series.empty())
      return false;
    // Several tools say the speed and the state.
    if (entry.first.subject.quantity >= Quantity::bits_per_second &&
        entry.first.subject.quantity <= Quantity::optical)
      return false;
    return entry.first.clock == Clock::none || contradict(entry.second, found->second);
  });
}

}  // namespace ringfault::readers
