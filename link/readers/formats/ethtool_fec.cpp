#include "ringfault/link/readers/formats/format.hpp"

// `ethtool -I --show-fec`.
namespace ringfault::readers {
namespace {

class EthtoolFec final : public Format {
 public:
  explicit EthtoolFec(Scan& scan) : Format(scan, "ethtool --show-fec") {}

  bool take(const Line& line) override {
    const std::string_view key = line.key;
    if (key.starts_with("fec_parameters_for_")) {
      scan_.snapshot.end();
      scan_.surroundings.set_device(parts_of(line.text, " \t:").back());
    } else if (is_one_of(key, "active_fec_encoding active_fec_encodings")) {
      scan_.snapshot.put_text("fec", line.value);
      used();
    } else if (key.starts_with("fec_bit_err_")) {
      put_counter(key, line.value.substr(0, line.value.find(' ')));
    } else if (is_one_of(key, kTotals)) {
      total_ = known_metric(key);
      next_line_ = scan_.source->line() + 1;
      put(total_, line.value);
    } else if (const auto lane = key.starts_with("lane_") ? index_of(key.substr(5), kMostLanes - 1)
                                                          : std::nullopt) {
      // Where grep has taken out the line above, nothing says what the lane counts.
      if (scan_.source->line() != next_line_ || *lane != lanes_) return false;
      ++next_line_;
      put(total_.of_lane(lanes_++), line.value);
      return true;
    } else {
      return key.ends_with("configured_fec_encodings");
    }
    lanes_ = 0;
    return true;
  }

  bool take_json(const Json& json) override {
    if (json["ifname"].text.empty() || json["active"].items.empty()) return false;
    scan_.surroundings.set_line_device(json["ifname"].text);
    scan_.snapshot.put_text("fec", json["active"].items.front().text);
    used();
    for (const Json& item : json["statistics"].items) {
      if (!is_one_of(item.key, kTotals)) {
        for (const Json& bin : item.items) put_bin(bin);
        continue;
      }
      put(known_metric(item.key), item["total"].text);
      put_lanes(known_metric(item.key), item["lanes"].texts());
    }
    scan_.snapshot.end();
    return true;
  }

 private:
  static constexpr std::string_view kTotals =
      "corrected_blocks uncorrectable_blocks corrected_bits";

  void put_bin(const Json& bin) {
    if (const auto meaning = metric_of_bin(bin["bin_low"].text, bin["bin_high"].text))
      put(*meaning, bin["total"].text);
  }

  MetricInfo total_;
  std::int64_t next_line_ = 0;
  int lanes_ = 0;
};

}  // namespace

MakeFormat kEthtoolFec = make_format<EthtoolFec>;

}  // namespace ringfault::readers
