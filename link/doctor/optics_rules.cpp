#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "ringfault/core/text.hpp"
#include "ringfault/link/doctor/optics.hpp"
#include "ringfault/link/doctor/rules.hpp"

namespace ringfault::doctor {
namespace {

using readers::Limits;
using readers::OpticalLane;

// Limits that are all alike, as in 0..0 or -inf throughout, were never set.
Limits usable(Limits limits) {
  if (limits.low_alarm && limits.high_alarm && *limits.low_alarm >= *limits.high_alarm) return {};
  for (auto* limit :
       {&limits.low_alarm, &limits.low_warning, &limits.high_warning, &limits.high_alarm}) {
    if (!std::isfinite(limit->value_or(0))) limit->reset();
  }
  return limits;
}

std::optional<double> alarm_passed(std::optional<double> reading, const Limits& stated) {
  const Limits limits = usable(stated);
  if (reading && limits.low_alarm && *reading < *limits.low_alarm) return limits.low_alarm;
  if (reading && limits.high_alarm && *reading > *limits.high_alarm) return limits.high_alarm;
  return std::nullopt;
}

class OpticsJudge {
 public:
  OpticsJudge(const Settings& settings, PortDiagnosis& port)
      : settings_(settings), port_(port), module_(port.port->module) {}

  void temperature() {
    const auto celsius = module_.temperature_c.last();
    if (!celsius) return;
    if (!is_plausible_temperature(*celsius))
      return port_.notes.push_back(fmt::format("a temperature of {:g} C is implausible", *celsius));
    port_.temperature_c = celsius;
    const auto alarm = usable(module_.temperature_limits).high_alarm;
    if (alarm && *celsius > *alarm) {
      port_.add({Verdict::bad, "temperature",
                 fmt::format("the module is at {:.1f} C, above its own alarm at {:g} C", *celsius,
                             *alarm)});
    } else if (*celsius > settings_.optics.hot_c) {
      port_.add({Verdict::watch, "temperature",
                 fmt::format("the module is at {:.1f} C, above {:g} C", *celsius,
                             settings_.optics.hot_c)});
    } else if (const double peak = hottest(); peak > settings_.optics.hot_c) {
      port_.add({Verdict::watch, "temperature",
                 fmt::format("the module has reached {:.1f} C, above {:g} C", peak,
                             settings_.optics.hot_c)});
    }
  }

  void voltage() {
    const double volts = module_.voltage_v.last().value_or(0);
    if (const auto alarm = alarm_passed(volts, module_.voltage_limits); alarm && volts > 0)
      port_.add({Verdict::watch, "voltage",
                 fmt::format("the module's supply is {:.2f} V, past its alarm at {:.2f} V", volts,
                             *alarm)});
  }

  void lanes() {
    std::vector<int> dark, unused;
    int lit = 0;
    for (int index = 0; index < std::ssize(module_.lanes); ++index) {
      const OpticalLane& lane = module_.lanes[index];
      auto rx = lane.rx_power_dbm.last();
      if (rx && !is_plausible_power(*rx)) {
        port_.notes.push_back(fmt::format("Rx power of {:.2f} dBm on {} is implausible", *rx,
                                          optical_lanes_text({index})));
        rx.reset();
      }
      port_.rx_power_dbm.push_back(rx);
      if (!rx) continue;
      if (*rx <= settings_.optics.dark_dbm) {
        (index >= port_.port->width.value_or(index + 1) || laser_is_off(lane) ? unused : dark)
            .push_back(index);
        continue;
      }
      ++lit;
      received_power(index, *rx);
      transmitter(index, lane);
    }
    dim_lane();
    if (lit == 0 && !(dark.empty() && unused.empty())) return no_light(dark.empty());
    if (!unused.empty())
      port_.notes.push_back(optical_lanes_text(unused) + ": dark and not in use");
    if (!dark.empty()) dark_lanes(dark, lit);
  }

  // A module holds a flag until it is read, so a flag can tell of a fault that has passed.
  void flags() {
    if (port_.has("dark") || port_.has("rx_power") || port_.has("temperature")) return;
    for (const readers::Alarm& alarm : module_.alarms) {
      const auto lane = static_cast<std::size_t>(alarm.lane.value_or(0));
      const bool unused = lane < module_.lanes.size() && laser_is_off(module_.lanes[lane]);
      if (alarm.lane && (unused || *alarm.lane >= port_.port->width.value_or(*alarm.lane + 1)))
        continue;
      return port_.add({Verdict::watch, "flag",
                        fmt::format("the module has raised its {}{}", alarm.name,
                                    alarm.lane ? " on " + optical_lanes_text({*alarm.lane}) : ""),
                        alarm.lane});
    }
  }

 private:
  // IEEE 802.3 lets the lanes of one module differ by up to 5.5 dB, so more needs no floor to
  // judge.
  void dim_lane() {
    constexpr double kWidestSpreadDb = 6;
    if (port_.has("rx_power") || port_.rx_power_dbm.empty()) return;
    const double best = std::ranges::max(port_.rx_power_dbm).value_or(-HUGE_VAL);
    for (int lane = 0; lane < std::ssize(port_.rx_power_dbm); ++lane) {
      const double rx = port_.rx_power_dbm[lane].value_or(best);
      if (rx <= settings_.optics.dark_dbm || best - rx <= kWidestSpreadDb ||
          usable(module_.rx_power_limits).low_alarm)
        continue;
      port_.add({Verdict::watch, "rx_power",
                 fmt::format("Rx power {:.2f} dBm on {}, {:.1f} dB under the brightest lane", rx,
                             optical_lanes_text({lane}), best - rx),
                 lane});
    }
  }

  double hottest() const {
    double peak = -HUGE_VAL;
    for (const auto [time, celsius] : module_.temperature_c.readings()) {
      if (is_plausible_temperature(celsius)) peak = std::max(peak, celsius);
    }
    return peak;
  }

  // No light at all is a cable that was out, or a reboot of the other end.
  double dimmest(int lane) const {
    double least = HUGE_VAL;
    for (const auto [time, dbm] : module_.lanes[lane].rx_power_dbm.readings()) {
      if (dbm > settings_.optics.dark_dbm) least = std::min(least, dbm);
    }
    return least;
  }

  bool laser_is_off(const OpticalLane& lane) const {
    const auto tx = lane.tx_power_dbm.last();
    return tx ? *tx <= settings_.optics.dark_dbm : lane.bias_ma.last() == 0.0;
  }

  void no_light(bool lasers_off) {
    if (port_.port->up == true) {
      port_.rx_power_dbm.clear();
      port_.notes.emplace_back("no light on a link that is up is implausible");
      return;
    }
    port_.add(
        {Verdict::bad, "dark",
         fmt::format("Rx power shows no light on any lane{}",
                     lasers_off ? ", and its own lasers are off: is the port disabled?" : "")});
  }

  // A breakout cable with legs to spare leaves lanes dark in groups. A broken fibre takes one.
  void dark_lanes(const std::vector<int>& dark, int lit) {
    const bool maybe_spare = !port_.port->width && std::ssize(dark) >= lit;
    port_.add({maybe_spare ? Verdict::watch : Verdict::bad, "dark",
               fmt::format("no light on {}{}", optical_lanes_text(dark),
                           maybe_spare ? ", which is right only if they are not in use" : ""),
               dark.front()});
  }

  void received_power(int lane, double rx) {
    const Limits limits = usable(module_.rx_power_limits);
    const auto floor = limits.low_alarm ? limits.low_alarm : settings_.optics.rx_floor_dbm;
    const auto report = [&](Verdict level, const char* relation, double limit) {
      port_.add({level, "rx_power",
                 fmt::format("Rx power {:.2f} dBm on {}, {} {:.2f} dBm", rx,
                             optical_lanes_text({lane}), relation, limit),
                 lane});
    };
    if (floor) port_.examined();
    if (floor && rx < *floor) return report(Verdict::bad, "under the module's floor of", *floor);
    if (floor && rx < *floor + settings_.optics.margin_db)
      return report(Verdict::watch, "close to the module's floor of", *floor);
    if (limits.low_warning && rx < *limits.low_warning)
      return report(Verdict::watch, "under the module's warning at", *limits.low_warning);
    if (limits.high_alarm && rx > *limits.high_alarm)
      return report(Verdict::bad, "above the module's alarm at", *limits.high_alarm);
    if (floor && dimmest(lane) < *floor)
      return report(Verdict::watch, "but it has been under the module's floor of", *floor);
    if (floor) return;
    // The module's own flag stands in for a floor that was cut from the file.
    for (const readers::Alarm& alarm : module_.alarms) {
      if (alarm.lane != lane || alarm.name != "rx power low alarm") continue;
      return port_.add(
          {Verdict::bad, "rx_power",
           fmt::format("the module's Rx power alarm is on for {}", optical_lanes_text({lane})),
           lane});
    }
    if (rx < settings_.optics.dim_dbm)
      return report(Verdict::watch, "with no floor given, and under", settings_.optics.dim_dbm);
    if (!std::exchange(noted_floor_, true))
      port_.notes.emplace_back(
          "the module's floor is not given, so its margin is unknown; set optics.rx_floor_dbm");
  }

  void transmitter(int index, const OpticalLane& lane) {
    const auto report = [&](const char* rule, const std::string& reading,
                            const std::string& limit) {
      port_.add({Verdict::bad, rule,
                 fmt::format("{} on {}, past the module's alarm at {}", reading,
                             optical_lanes_text({index}), limit),
                 index, true});
    };
    const auto tx = lane.tx_power_dbm.last();
    if (const auto alarm = alarm_passed(tx, module_.tx_power_limits);
        tx && alarm && is_plausible_power(*tx))
      report("tx_power", fmt::format("Tx power {:.2f} dBm", *tx),
             fmt::format("{:.2f} dBm", *alarm));
    const auto bias = lane.bias_ma.last();
    const auto most = usable(module_.bias_limits).high_alarm;
    if (bias && most && *most > 0 && *bias > *most)
      report("bias", fmt::format("laser bias {:.1f} mA", *bias), fmt::format("{:.1f} mA", *most));
  }

  const Settings& settings_;
  PortDiagnosis& port_;
  const readers::Module& module_;
  bool noted_floor_ = false;
};

}  // namespace

bool has_optical_readings(const readers::Module& module) {
  const auto is_set = [](const readers::Series& series) {
    const double value = series.last().value_or(0);
    return value != 0 && std::isfinite(value);
  };
  const auto is_read = [&](const OpticalLane& lane) {
    return is_set(lane.rx_power_dbm) || is_set(lane.tx_power_dbm) || is_set(lane.bias_ma);
  };
  return module.medium != readers::Medium::copper &&
         (is_set(module.temperature_c) || is_set(module.voltage_v) ||
          std::ranges::any_of(module.lanes, is_read));
}

std::string optical_lanes_text(const std::vector<int>& lanes) {
  std::vector<int> channels = lanes;
  for (int& channel : channels) ++channel;
  return fmt::format("{} ({})", numbered("lane", lanes), numbered("channel", channels));
}

void judge_optics(const Settings& settings, PortDiagnosis& port) {
  const readers::Module& module = port.port->module;
  if (module.medium == readers::Medium::copper) {
    port.notes.emplace_back("a copper cable, which has no light to measure");
    return;
  }
  const bool has_readings = has_optical_readings(module);
  if (!has_readings && !module.lanes.empty()) {
    port.notes.emplace_back("the module's readings are all zero, so it takes none");
    return;
  }
  OpticsJudge judge(settings, port);
  if (has_readings) {
    judge.temperature();
    judge.voltage();
    judge.lanes();
  }
  judge.flags();
}

}  // namespace ringfault::doctor
