#include <fmt/core.h>

#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/error_words.hpp"
#include "ringfault/link/readers/formats/format.hpp"
#include "ringfault/link/readers/formats/tools/fabric.hpp"
#include "ringfault/link/readers/reading.hpp"

// `mlxlink` with -c, -m and --show_histogram. Its JSON has the labels of its text.
namespace ringfault::readers {
namespace {

constexpr std::string_view kMlxlinkValues =
    "state time_since_last_clear_min effective_physical_errors effective_physical_ber "
    "raw_physical_ber "
    "link_down_counter link_error_recovery_counter";
constexpr std::string_view kMlxlinkLanes = "raw_physical_errors raw_physical_ber rx_los tx_fault";
constexpr std::string_view kMlxlinkMonitors =
    "temperature_c voltage_mv bias_current_ma rx_power_current_dbm tx_power_current_dbm";
constexpr std::array<std::pair<std::string_view, const char*>, 5> kMlxlinkTexts{
    {{"fec", "fec"},
     {"identifier", "form"},
     {"vendor_name", "vendor"},
     {"vendor_part_number", "part"},
     {"vendor_serial_number", "serial"}}};

class Mlxlink final : public Format {
 public:
  explicit Mlxlink(Scan& scan) : Format(scan, "mlxlink") {}

  bool has_layout_of(const Line& line) const override { return is_pair(line); }

  bool take(const Line& line) override {
    // In JSON that grep has cut, a list follows on the next lines.
    if (line.value.empty() || line.value == "{") {
      open_key_ = line.key;
      return false;
    }
    // So is ethtool's "Identifier : 0x11 (QSFP28)" left to its own reader.
    if (line.value.starts_with("0x") && !has(line.key, "_speed")) return false;
    // Other programs print a state too.
    if (line.key == "state" && !is_aligned(line) && !reading_of(known_metric("state"), line.value))
      return false;
    if (!take_pair(line.key, line.value)) return false;
    is_retyped_ = !is_aligned(line);
    return true;
  }

  bool take_json(const Json& json) override {
    if (!json["values"].items.empty())
      return take_pair(std::exchange(open_key_, {}), json["values"].joined());
    if (const Json& status = json["status"]; index_of(status["code"].text) > 0)
      scan_.pass_over("mlxlink failed: " + status["message"].text.substr(0, 200));
    if (!has_own_label(json)) return false;
    // jq and grep leave single sections.
    const bool is_whole = json["result"].is_object();
    if (is_whole) scan_.snapshot.end();
    take_members(json);
    if (is_whole) scan_.snapshot.end();
    return true;
  }

 private:
  static bool has_own_label(const Json& json) {
    return json.is_object() && std::ranges::any_of(json.items, [](const Json& item) {
             return has(item.key, "Physical ") || item.key == "Vendor Part Number" ||
                    item.key == "Bin 0" || has_own_label(item);
           });
  }

  void take_members(const Json& json) {
    for (const Json& item : json.items) {
      if (item.is_scalar() || !item["values"].items.empty()) {
        const std::string value = item.is_scalar() ? item.text : item["values"].joined();
        // Most of mlxlink's numbers describe the module, and count nothing.
        if (take_pair(key_of(item.key), value) || !seems_to_count_errors(item.key)) continue;
        for (const std::string_view count : parts_of(value, ", "))
          scan_.snapshot.put_unknown(item.key, count);
      } else {
        take_members(item);
      }
    }
  }

  bool take_pair(std::string_view key, std::string_view value) {
    const std::string_view of_lanes =
        key.ends_with("_per_lane") ? key.substr(0, key.size() - 9) : "";
    for (const auto& [label, text] : kMlxlinkTexts) {
      if (key != label) continue;
      scan_.snapshot.put_text(text, value);
      return true;
    }
    if (is_one_of(key, kMlxlinkValues) || key == "symbol_errors") {
      put(known_metric(key), value);
    } else if (is_one_of(of_lanes, kMlxlinkLanes)) {
      put_lanes(known_metric(of_lanes), parts_of(value, ", "));
    } else if (is_one_of(key, kMlxlinkMonitors)) {
      take_monitor(known_metric(key), value);
    } else if (is_one_of(key, "cable_technology cable_type")) {
      // "Active cable (active copper / optics)" says neither.
      const std::string words = lowercase(value);
      const bool copper = has(words, "copper"), optical = has(words, "optic") || has(words, " nm ");
      if (copper != optical) put(known_metric("module_optical"), optical ? "1" : "0");
    } else if (key == "speed" || key == "width") {
      take_rate(key, value);
    } else if (key.starts_with("enabled_link_speed") || key.starts_with("supported_cable_speed")) {
      take_possible_speeds(key, value);
    } else if (is_one_of(key, "recommendation status_opcode loopback_mode")) {
      take_advice(key, value);
    } else {
      return key.starts_with("bin_") && take_bin(value);
    }
    return true;
  }

  // A port in loopback says nothing about its cable. The recommendation comes last, and so stays.
  void take_advice(std::string_view key, std::string_view value) {
    if (says_unknown(value) || value == "0" || has(value, "No issue") || has(value, "No Loopback"))
      return;
    const char* opening = key == "status_opcode" ? "status opcode " : "";
    scan_.snapshot.put_warning("advice",
                               fmt::format("mlxlink says: {}{}", opening, value.substr(0, 200)));
    used();
  }

  // "1.886,1.989 [-10.41..6]".
  void take_monitor(MetricInfo meaning, std::string_view value) {
    const std::size_t open = value.find('['), dots = value.find("..", open);
    const Words readings = parts_of(value.substr(0, open), ", ");
    if (meaning.subject.quantity >= Quantity::rx_power_dbm) {
      put_lanes(meaning, readings);
    } else if (!readings.empty()) {
      put(meaning, readings.front());
    }
    if (dots == std::string_view::npos || !value.ends_with(']')) return;
    meaning.subject.aspect = MetricInfo::Aspect::threshold;
    put(meaning, value.substr(open + 1, dots - open - 1));
    meaning.subject.limit = std::ssize(kLimitNames) - 1;
    put(meaning, value.substr(dots + 2));
  }

  // InfiniBand's speeds are those of one lane, and the width comes after them.
  void take_rate(std::string_view key, std::string_view value) {
    put(known_metric(key), value);
    const double lane_rate =
        std::exchange(lane_rate_, value.starts_with("IB-") ? rate_named(value) : 0);
    if (key == "speed") {
      speed_ = value.substr(0, 40);
      fastest_enabled_ = 0;
    }
    const auto lanes = take_number(value);
    if (key != "width" || !lanes || lane_rate == 0) return;
    scan_.snapshot.put(known_metric("bits_per_second"), lane_rate * *lanes);
    if (*lanes == 1) warn_of_one_lane();
  }

  // Of "IB-EDR" or "EDR" a lane's, and of "400G" or "400G_4X" the link's. 0 if it is neither.
  static double rate_named(std::string_view name) {
    take_prefix(name, "IB-");
    if (const double rate = infiniband_lane_rate(name); rate > 0) return rate;
    const auto number = take_number(name);
    return number && name.starts_with('G') ? *number * 1e9 : 0;
  }

  // "0x0000003f (EDR,FDR,QDR)". The speed comes first, then the enabled ones, then the cable's.
  void take_possible_speeds(std::string_view key, std::string_view value) {
    double fastest = 0;
    for (const std::string_view name : parts_of(value, " (),"))
      fastest = std::max(fastest, rate_named(name));
    if (key.starts_with("enabled")) {
      fastest_enabled_ = fastest;
    } else if (const double rate = rate_named(speed_);
               rate > 0 && rate < std::min(fastest, fastest_enabled_)) {
      scan_.snapshot.put_warning(
          "speed", "the link runs at " + speed_ + ", and both the port and its cable can do more");
      used();
    }
  }

  // "[3] 177", or "[3:4] 177".
  bool take_bin(std::string_view value) {
    const std::size_t close = value.find(']');
    const Words range = parts_of(value.substr(0, close), "[:-. ");
    if (!value.starts_with('[') || close == std::string_view::npos || range.empty()) return false;
    const auto meaning = metric_of_bin(range.front(), range.back());
    if (meaning)
      put(*meaning, value.substr(std::min(value.size(), value.find_first_not_of("], \t", close))));
    return meaning.has_value();
  }

  std::string open_key_, speed_;
  double lane_rate_ = 0, fastest_enabled_ = 0;
};

}  // namespace

MakeFormat kMlxlink = make_format<Mlxlink>;

}  // namespace ringfault::readers
