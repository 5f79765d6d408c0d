#include <algorithm>

#include "ringfault/link/readers/formats/format.hpp"

// Plain `ethtool`, for the speed and the state, and `ethtool -i`, which has nothing to judge.
namespace ringfault::readers {
namespace {

class EthtoolSettings final : public Format {
 public:
  explicit EthtoolSettings(Scan& scan) : Format(scan, "ethtool") {}

  bool take(const Line& line) override {
    if (line.key.starts_with("settings_for_")) {
      scan_.surroundings.take_heading(line);
      return in_settings_ = true;
    }
    if (line.key == "link_detected") {
      put(known_metric("link_up"), line.value);
    } else if (line.key == "lanes") {
      put(known_metric("width"), line.value);
    } else if (line.label == "Link Down Events" || (in_settings_ && line.key == "speed")) {
      put(known_metric(line.key), line.value);
    } else {
      return is_driver_info(line) || (in_settings_ && is_setting(line));
    }
    return true;
  }

  void leave() override { in_settings_ = in_level_ = false; }

 private:
  static bool is_driver_info(const Line& line) {
    if (is_one_of(line.label, "driver version")) return parts_of(line.value).size() == 1;
    return is_one_of(line.label, "firmware-version expansion-rom-version") ||
           line.label.starts_with("supports-") || has(line.prefix, "bus-info:") ||
           line.label == "bus-info";
  }

  // The link modes and the message level go on in lines without a label.
  bool is_setting(const Line& line) {
    const bool follows_level = std::exchange(in_level_, line.key == "current_message_level");
    if (line.text.ends_with("/Full") || line.text.ends_with("/Half") ||
        (follows_level && (has(line.text, "link") || has(line.text, "drv"))))
      return true;
    return std::ranges::any_of(
        parts_of("support advertised link_partner duplex auto_negotiation port phyad transceiver "
                 "mdi_x wake_on secureon master_slave current_message_level"),
        [&](std::string_view start) { return line.key.starts_with(start); });
  }

  bool in_settings_ = false, in_level_ = false;
};

}  // namespace

MakeFormat kEthtoolSettings = make_format<EthtoolSettings>;

}  // namespace ringfault::readers
