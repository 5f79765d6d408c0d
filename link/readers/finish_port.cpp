#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ringfault/link/readers/tracks.hpp"

namespace ringfault::readers {
namespace {

// No total falls about as often as it rises.
bool counts_by_interval(const std::vector<Reading>& readings) {
  int falls = 0, rises = 0;
  for (std::size_t i = 1; i < readings.size(); ++i) {
    falls += readings[i].value < readings[i - 1].value ? 1 : 0;
    rises += readings[i].value > readings[i - 1].value ? 1 : 0;
  }
  return falls >= 4 && 2 * falls >= rises;
}

// A table with a row for each lane may repeat the port's count in each.
bool repeat_one_count(const std::vector<Count>& lanes) {
  const std::vector<Reading> first = lanes.front().readings.readings();
  return std::ranges::all_of(lanes, [&](const Count& lane) {
    return std::ranges::equal(first, lane.readings.readings(), {}, &Reading::value,
                              &Reading::value);
  });
}

// A link changes its speed or its width only by training again, and often because of a fault.
void warn_of_changes(const Track& track, Warnings& warnings) {
  const Quantity quantity = track.meaning.subject.quantity;
  if (quantity != Quantity::bits_per_second && quantity != Quantity::width) return;
  const std::vector<Reading> readings = track.series.readings();
  auto change = std::ranges::adjacent_find(readings, std::greater(), &Reading::value);
  const bool fell = change != readings.end();
  if (!fell) change = std::ranges::adjacent_find(readings, std::less(), &Reading::value);
  if (change == readings.end()) return;
  const bool is_width = quantity == Quantity::width;
  const auto text = [&](const Reading& reading) {
    return is_width ? fmt::format("{:g}x", reading.value)
                    : fmt::format("{:g}G", reading.value / 1e9);
  };
  const char* rule = is_width ? "width" : "speed";
  warnings[{rule, "change"}] =
      fmt::format("the link's {} {} from {} to {}", rule, fell ? "fell" : "rose", text(change[0]),
                  text(change[1]));
}

// A later total covers a gap in the readings, but nothing covers a gap at their end.
void warn_of_missing_end(const Track& track, Warnings& warnings) {
  if (!track.meaning.counts_losses() || std::isinf(track.last_missing) ||
      !(track.last_missing > track.series.readings().back().time))
    return;
  const std::string name = track.meaning.spelled();
  warnings[{"missing", name}] = fmt::format("the latest readings have no count of {}", name);
}

class PortMaker {
 public:
  PortMaker(PortBuilder& builder, Port& port, std::vector<std::string>& notes)
      : builder_(builder), port_(port), notes_(notes) {}

  void place(Track& track) {
    const MetricInfo::Subject& subject = track.meaning.subject;
    if (track.meaning.counts() && subject.lane >= 0 && !track.meaning.has_lanes()) {
      by_lane_[track.meaning.of_lane(-1).subject].push_back(count_of(track));
    } else if (subject.quantity == Quantity::bin) {
      port_.histogram.push_back({subject.first_bin, subject.last_bin, count_of(track)});
    } else if (subject.quantity == Quantity::counter) {
      if (Count* count = home_of_count(subject)) *count = count_of(track);
    } else if (track.meaning.is_flag()) {
      if (track.series.last() > 0) raise(subject);
    } else if (subject.aspect == MetricInfo::Aspect::threshold) {
      Limits& limits = limits_of(subject.quantity);
      const std::array fields{&limits.low_alarm, &limits.low_warning, &limits.high_warning,
                              &limits.high_alarm};
      *fields[subject.limit] = track.series.last();
    } else if (Series* series = home_of_gauge(subject)) {
      *series = std::move(track.series);
    } else {
      if (subject.quantity == Quantity::up) count_falls(track.series);
      set_fact(subject.quantity, track.series.last().value_or(0));
    }
  }

  void add_sums() {
    for (const auto& [subject, lanes] : by_lane_) add_lanes(subject, lanes);
    for (const auto& [counter, field] : kLaneCounts) {
      std::vector<const Count*> parts;
      parts.reserve(port_.lanes.size());
      for (const Lane& lane : port_.lanes) parts.push_back(&(lane.*field));
      sum_into(port_[counter], parts, "the sum of the lanes");
    }
    // Only a histogram without holes, and not one that grep has cut to a few bins.
    std::vector<const Count*> corrected;
    int next = 1;
    for (const Bin& bin : port_.histogram) {
      if (bin.first != next || bin.first > 15) continue;
      corrected.push_back(&bin.codewords);
      next = bin.last + 1;
    }
    if (next <= 7) return;
    // Corrected and received bits give the BER itself, and need nothing to stand in for them.
    if (!port_[Counter::corrected_bits].known() || !port_[Counter::received_bits].known())
      sum_into(port_[Counter::corrected_codewords], corrected, "the sum of the bins");
    if (port_.histogram.front().last != 0) return;
    corrected.push_back(&port_.histogram.front().codewords);
    sum_into(port_[Counter::codewords], corrected, "the sum of the bins");
  }

 private:
  static constexpr std::array<std::pair<Counter, Count Lane::*>, 3> kLaneCounts{
      {{Counter::corrected_bits, &Lane::corrected_bits},
       {Counter::corrected_codewords, &Lane::corrected_codewords},
       {Counter::uncorrectable_codewords, &Lane::uncorrectable_codewords}}};

  template <class Item>
  static Item& at(std::vector<Item>& items, int index) {
    if (std::ssize(items) <= index) items.resize(index + 1);
    return items[index];
  }

  Count count_of(Track& track) {
    const std::string origin =
        track.meaning.subject.lane < 0 ? std::string(track.meaning.name) : track.meaning.spelled();
    if (const auto readings = track.tabled ? track.series.readings() : std::vector<Reading>();
        counts_by_interval(readings)) {
      notes_.push_back(fmt::format(
          "{}: '{}' falls too often to be a total, so it is read as a count for each interval",
          builder_.files.front(), origin));
      track.series = Series(track.series.clock(), builder_.times);
      double total = 0;
      for (const Reading& reading : readings)
        track.series.add(reading.time, total += reading.value);
    }
    Count count = Count::of(std::move(track.series), origin, track.meaning.ceiling);
    count.quirk = track.meaning.quirk;
    if (count.clock() != Clock::none || count.resets == 0) return count;
    // The order of the snapshots is in doubt, and so is any increase.
    Series highest(Clock::none, builder_.times);
    highest.add(0, std::ranges::max(count.readings.readings(), {}, &Reading::value).value);
    Count total = Count::of(std::move(highest), origin, track.meaning.ceiling);
    total.resets = count.resets;
    total.quirk = count.quirk;
    return total;
  }

  // The counters come first, so the port has its own count by now, if any.
  void count_falls(const Series& up) {
    Series falls(up.clock(), builder_.times);
    double total = 0, before = 0;
    for (const Reading& reading : up.readings()) {
      total += before > 0 && reading.value == 0 ? 1 : 0;
      before = reading.value;
      falls.add(reading.time, total);
    }
    Count& downs = port_[Counter::link_downs];
    if (total > downs.growth.value_or(Growth{}).increase)
      downs = Count::of(std::move(falls), "the falls of link_up");
  }

  void add_lanes(const MetricInfo::Subject& subject, const std::vector<Count>& lanes) {
    Count* total = &port_[subject.counter];
    if (subject.quantity == Quantity::bin) {
      auto bin = std::ranges::lower_bound(port_.histogram, subject.first_bin, {}, &Bin::first);
      if (bin == port_.histogram.end() || bin->first != subject.first_bin)
        bin = port_.histogram.insert(bin, {subject.first_bin, subject.last_bin});
      total = &bin->codewords;
    }
    std::vector<const Count*> parts;
    parts.reserve(lanes.size());
    for (const Count& lane : lanes) parts.push_back(&lane);
    if (repeat_one_count(lanes)) parts.resize(1);
    sum_into(*total, parts, "the sum of the lanes");
  }

  void sum_into(Count& total, const std::vector<const Count*>& parts, const char* origin) const {
    if (!total.known() && !parts.empty() && std::ranges::all_of(parts, &Count::known))
      total = sum_of(parts, origin, builder_.times);
  }

  Count* home_of_count(const MetricInfo::Subject& subject) {
    if (subject.lane < 0) return &port_[subject.counter];
    for (const auto& [counter, field] : kLaneCounts) {
      if (counter == subject.counter) return &(at(port_.lanes, subject.lane).*field);
    }
    return nullptr;
  }

  Series* home_of_gauge(const MetricInfo::Subject& subject) {
    const auto optical_lane = [&]() -> OpticalLane& {
      return at(port_.module.lanes, std::max(subject.lane, 0));
    };
    switch (subject.quantity) {
      case Quantity::pre_fec_ber:
        return subject.lane < 0 ? &port_.pre_fec_ber : &at(port_.lanes, subject.lane).pre_fec_ber;
      case Quantity::pre_fec_ber_max:
        return &port_.pre_fec_ber_max;
      case Quantity::post_fec_ber:
        return &port_.post_fec_ber;
      case Quantity::frame_loss_ratio:
        return &port_.frame_loss_ratio;
      case Quantity::predicted_frame_loss_ratio:
        return &port_.predicted_frame_loss_ratio;
      case Quantity::worst_bin:
        return &port_.worst_bin;
      case Quantity::temperature_c:
        return &port_.module.temperature_c;
      case Quantity::voltage_v:
        return &port_.module.voltage_v;
      case Quantity::rx_power_dbm:
        return &optical_lane().rx_power_dbm;
      case Quantity::tx_power_dbm:
        return &optical_lane().tx_power_dbm;
      case Quantity::bias_ma:
        return &optical_lane().bias_ma;
      default:
        return nullptr;
    }
  }

  Limits& limits_of(Quantity quantity) {
    Module& module = port_.module;
    const std::array limits{&module.temperature_limits, &module.voltage_limits,
                            &module.rx_power_limits, &module.tx_power_limits, &module.bias_limits};
    return *limits[static_cast<int>(quantity) - static_cast<int>(Quantity::temperature_c)];
  }

  void raise(const MetricInfo::Subject& subject) {
    static constexpr std::array kWhat{"rx los",   "tx fault", "temperature", "voltage",
                                      "rx power", "tx power", "bias"};
    std::string name =
        kWhat[static_cast<int>(subject.quantity) - static_cast<int>(Quantity::rx_los)];
    if (subject.aspect == MetricInfo::Aspect::flag)
      name += fmt::format(" {}", kLimitNames[subject.limit]);
    std::ranges::replace(name, '_', ' ');
    port_.module.alarms.push_back(
        {name, subject.lane < 0 ? std::nullopt : std::optional(subject.lane)});
  }

  void set_fact(Quantity quantity, double value) {
    if (quantity == Quantity::bits_per_second) port_.bits_per_second = value;
    if (quantity == Quantity::width && value <= kMostLanes) port_.width = static_cast<int>(value);
    if (quantity == Quantity::up) port_.up = value > 0;
    if (quantity == Quantity::seconds_since_clear) port_.seconds_since_clear = value;
    if (quantity == Quantity::optical)
      port_.module.medium = value > 0 ? Medium::optical : Medium::copper;
  }

  PortBuilder& builder_;
  Port& port_;
  std::vector<std::string>& notes_;
  // Counts that a Lane has no place for.
  std::map<MetricInfo::Subject, std::vector<Count>> by_lane_;
};

}  // namespace

Port PortBuilder::finish(std::vector<std::string>& notes) && {
  Port port{.name = name.whole(),
            .host = name.host,
            .device = name.device,
            .files = files,
            .fec = texts["fec"]};
  port.module = {.form = texts["form"],
                 .vendor = texts["vendor"],
                 .part = texts["part"],
                 .serial = texts["serial"]};
  port.warnings = std::move(warnings);
  PortMaker maker(*this, port, notes);
  for (const auto& [key, track] : tracks) warn_of_changes(track, port.warnings);
  for (Track* track : best_tracks(*this, notes)) {
    warn_of_missing_end(*track, port.warnings);
    maker.place(*track);
  }
  maker.add_sums();
  // Tools use the same names for what a host drops and for what a switch drops at its input.
  if (is_ethernet_switch_port(port.device)) {
    Count discards = std::exchange(port[Counter::rx_discards], {});
    if (discards.total > port[Counter::ingress_discards].total)
      port[Counter::ingress_discards] = std::move(discards);
  }
  tracks.clear();
  return port;
}

}  // namespace ringfault::readers
