#include <fmt/format.h>

#include <cmath>

#include "ringfault/link/doctor/lane_quantity.hpp"
#include "ringfault/link/doctor/measures.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

constexpr double kWeek = 7 * 86400;

// The medians of the weeks that end at the latest reading. Readings without times stand alone.
std::vector<readers::Reading> weeks_of(const readers::Series& series, const Quantity& quantity,
                                       double dark_dbm) {
  std::vector<readers::Reading> readings = series.readings();
  std::erase_if(readings, [&](const auto& one) { return !quantity.counts(one.value, dark_dbm); });
  if (series.clock() == readers::Clock::none) return readings;
  std::vector<readers::Reading> weeks;
  for (auto first = readings.begin(); first != readings.end();) {
    // Readings taken once a week by hand are a little early or late.
    const auto week_of = [&](const readers::Reading& one) {
      return std::floor((readings.back().time - one.time) / kWeek + 0.02);
    };
    std::vector<double> values;
    const auto begin = first;
    for (; first != readings.end() && week_of(*first) == week_of(*begin); ++first)
      values.push_back(first->value);
    weeks.push_back({(begin->time + std::prev(first)->time) / 2, quantile_of(values, 0.5)});
  }
  return weeks;
}

std::string history_text(const std::vector<readers::Reading>& weeks, double change, double seconds,
                         const Quantity& quantity) {
  constexpr std::size_t kWeeksShown = 6;
  std::string text;
  if (seconds >= kWeek / 2)
    text = fmt::format("; {:+.2f} {} a week", change * kWeek / seconds,
                       quantity.is_bias() ? "mA" : "dB");
  if (weeks.size() < 3 || std::isnan(weeks.front().time)) return text;
  std::vector<double> values;
  for (const auto& week : std::span(weeks).last(std::min(weeks.size(), kWeeksShown)))
    values.push_back(week.value);
  return fmt::format("{}; by week {:.2f}", text, fmt::join(values, ", "));
}

void judge_quantity(const Settings& settings, const Quantity& quantity, int lane,
                    const Baseline::Module* installed, double now, PortDiagnosis& port) {
  const readers::Series& series = port.port->module.lanes[lane].*quantity.series;
  const bool in_baseline = installed != nullptr && lane < std::ssize(installed->lanes);
  const double at_install =
      in_baseline ? (installed->lanes[lane].*quantity.saved).value_or(-HUGE_VAL) : -HUGE_VAL;
  const bool saved = in_baseline && quantity.counts(at_install, settings.optics.dark_dbm);
  const auto latest = series.last();
  if (!latest || (!saved && series.size() < 2) ||
      !quantity.counts(*latest, settings.optics.dark_dbm))
    return;
  const auto weeks = weeks_of(series, quantity, settings.optics.dark_dbm);
  if (!saved && weeks.size() < 2) return;
  port.examined();
  const double first = saved ? at_install : weeks.front().value;
  const double change = *latest - first;
  const double drift = quantity.is_bias() ? change / first : -change;
  const auto& limits = settings.drift;
  if (drift <= (quantity.is_bias() ? limits.watch_bias : limits.watch_db)) return;
  const bool dated = series.clock() == readers::Clock::utc;
  const double last_time = dated || !saved ? series.readings().back().time : now;
  const double seconds = last_time - (saved ? installed->time : weeks.front().time);
  port.add({drift > (quantity.is_bias() ? limits.bad_bias : limits.bad_db) ? Verdict::bad
                                                                           : Verdict::watch,
            "drift",
            fmt::format("{} on {} went from {:.2f} {} to {:.2f} {}{}", quantity.name,
                        optical_lanes_text({lane}), first, saved ? "at install" : "at first",
                        *latest, quantity.unit, history_text(weeks, change, seconds, quantity)),
            lane, quantity.transmit});
}

}  // namespace

void judge_drift(const Settings& settings, const Baseline& baseline, PortDiagnosis& port) {
  const readers::Module& module = port.port->module;
  if (module.lanes.empty() || !has_optical_readings(module)) return;
  auto saved = baseline.modules.find(port.port->name);
  // A file that names no port lends it its own name, which differs from week to week.
  // A module that has moved to another port is found by its serial number.
  const auto has_serial = [&](const auto& entry) {
    return !module.serial.empty() && entry.second.serial == module.serial;
  };
  if (saved == baseline.modules.end() && std::ranges::count_if(baseline.modules, has_serial) == 1)
    saved = std::ranges::find_if(baseline.modules, has_serial);
  const Baseline::Module* installed = saved != baseline.modules.end() ? &saved->second : nullptr;
  if (installed != nullptr && !module.serial.empty() && !installed->serial.empty() &&
      installed->serial != module.serial) {
    port.notes.emplace_back("the baseline is of another module; save a new one");
    return;
  }
  if (installed == nullptr && !baseline.modules.empty())
    port.notes.emplace_back("it is not in the baseline");
  for (int lane = 0; lane < std::ssize(module.lanes); ++lane) {
    for (const Quantity& quantity : kQuantities)
      judge_quantity(settings, quantity, lane, installed, baseline.now, port);
  }
}

}  // namespace ringfault::doctor
