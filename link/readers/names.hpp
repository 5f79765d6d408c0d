#pragma once

#include <string_view>

#include "ringfault/link/readers/port.hpp"

// What the tools' names stand for.
namespace ringfault::readers {

enum class Quantity : std::uint8_t {
  counter,
  bin,
  pre_fec_ber,
  pre_fec_ber_max,
  post_fec_ber,
  frame_loss_ratio,
  predicted_frame_loss_ratio,
  worst_bin,
  bits_per_second,
  width,
  up,
  seconds_since_clear,
  // From here on they are the module's.
  optical,
  rx_los,
  tx_fault,
  temperature_c,
  voltage_v,
  rx_power_dbm,
  tx_power_dbm,
  bias_ma,
};

inline constexpr std::array<std::string_view, 4> kLimitNames{"low_alarm", "low_warning",
                                                             "high_warning", "high_alarm"};
// The state of a port in a list of all of a fabric's ports, which has those without a cable too.
inline constexpr std::string_view kListedState = "fabric:link_up";
inline constexpr int kMostLanes = 64, kHighestBin = 544;

struct MetricInfo {
  enum class Aspect : std::uint8_t { reading, threshold, flag };

  // All that tells two series of a port apart, but for the tool's name.
  struct Subject {
    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 sees a 0 in the comparison.
    auto operator<=>(const Subject&) const = default;

    Quantity quantity = Quantity::counter;
    Counter counter{};
    Aspect aspect = Aspect::reading;
    // Of a threshold or flag: its place in kLimitNames.
    int limit = 0;
    // -1 for the whole port.
    int lane = -1;
    int first_bin = 0, last_bin = 0;
  };

  bool counts() const { return subject.quantity <= Quantity::bin; }
  // Whether it counts lost frames, or the times that the link went down or retrained.
  bool counts_losses() const {
    return subject.quantity == Quantity::counter &&
           subject.counter >= Counter::uncorrectable_codewords &&
           subject.counter <= Counter::link_recoveries;
  }
  bool is_flag() const {
    return subject.aspect == Aspect::flag || subject.quantity == Quantity::rx_los ||
           subject.quantity == Quantity::tx_fault;
  }
  bool is_power() const {
    return subject.quantity == Quantity::rx_power_dbm || subject.quantity == Quantity::tx_power_dbm;
  }
  // Many files that are not about links have a "Speed" or a "Width".
  bool is_telling() const {
    return subject.quantity != Quantity::bits_per_second && subject.quantity != Quantity::width;
  }
  bool has_lanes() const;
  MetricInfo of_lane(int lane) const {
    MetricInfo result = *this;
    result.subject.lane = lane;
    return result;
  }
  // A key that has this meaning.
  std::string spelled() const;

  Subject subject;
  // The tool's name, without lane or limit. Of several for one subject, the lowest `choice` is
  // best.
  std::string_view name;
  int choice = 0;
  // From the tool's unit to ours.
  double scale = 1;
  bool milliwatts = false;
  // In our unit. 0 if the counter has none.
  double ceiling = 0;
  Quirk quirk = Quirk::none;
};

// To a hundredth, as ethtool prints it.
double dbm_of(double milliwatts);

// `key` is as key_of gives it.
std::optional<MetricInfo> metric_of(std::string_view key);
// Of a name that is known.
MetricInfo known_metric(std::string_view key);
std::optional<MetricInfo> metric_of_bin(std::string_view from, std::string_view to);

// The names in the table, without lanes, limits and bins.
const MetricInfo* plain_metric_of(std::string_view key);

}  // namespace ringfault::readers
