#include "ringfault/link/readers/error_words.hpp"
#include "ringfault/link/readers/formats/format.hpp"

// `ethtool -S`, with or without `--all-groups`.
namespace ringfault::readers {
namespace {

class EthtoolStatistics final : public Format {
 public:
  explicit EthtoolStatistics(Scan& scan) : Format(scan, "ethtool -S") {}

  bool take(const Line& line) override {
    if (line.key == "nic_statistics") {
      scan_.snapshot.end();
    } else if (!take_counter(line)) {
      return false;
    }
    return is_current_ = true;
  }

  void leave() override { is_current_ = false; }

  bool take_json(const Json& json) override {
    if (!json["eth-mac"].is_object() && !json["eth-phy"].is_object()) return false;
    scan_.surroundings.set_line_device(json["ifname"].text);
    for (const Json& group : json.items) {
      for (const Json& counter : group.items)
        put_any_counter(key_of(group.key + "-" + counter.key), counter.text);
    }
    scan_.snapshot.end();
    return true;
  }

 private:
  // A driver's name for a counter is one word, where other tools print "CRC Errors".
  bool take_counter(const Line& line) {
    if (line.key.empty() || has(line.label, " ")) return false;
    // Cumulus has "HwIfInOctets".
    const std::string key = has(line.key, "_") ? line.key : words_in(line.label);
    if (const auto front = front_of_queue(line.prefix)) {
      scan_.surroundings.set_line(*front, line.stamp);
      if (put_queue_counter(key, line.value)) return true;
    } else if (put_counter(key, line.value)) {
      return true;
    } else if (is_one_of(key, "tx_timeout total_resets") && number_of(line.value)) {
      // ENA starts so, and has no counter of its line.
      scan_.snapshot.keep_port();
      used();
    } else if (!is_current_ || !has(key, "_") || !number_of(line.value)) {
      return false;
    }
    scan_.snapshot.put_unknown(line.label, line.value);
    return true;
  }

  // Some drivers count their drops only by queue.
  bool put_queue_counter(const std::string& key, std::string_view value) {
    const auto count = index_of(value, 1e18);
    if (!count || !is_one_of(key, "rx_discards rx_drops rx_drops_no_frags rx_pkts")) return false;
    scan_.snapshot.put(
        known_metric(is_one_of(key, "rx_discards rx_drops") ? "queue_discards" : key),
        static_cast<double>(*count), Snapshot::Repeat::sum);
    return true;
  }

  // For Broadcom's "[3]: rx_discards: 0" and Emulex's "rxq3: rx_bytes: 0", the text before the
  // queue.
  static std::optional<std::string_view> front_of_queue(std::string_view prefix) {
    for (const std::string_view start : {"[", "rxq", "txq"}) {
      const std::size_t at = prefix.rfind(start);
      if (at == std::string_view::npos) continue;
      const std::string_view number = prefix.substr(at + start.size());
      if (index_of(number.substr(0, number.find_first_of("]:")), 4096)) return prefix.substr(0, at);
    }
    return std::nullopt;
  }

  bool is_current_ = false;
};

}  // namespace

MakeFormat kEthtoolStatistics = make_format<EthtoolStatistics>;

}  // namespace ringfault::readers
