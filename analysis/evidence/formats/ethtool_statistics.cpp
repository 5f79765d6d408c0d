#include "ringfault/analysis/evidence/formats/format.hpp"

// `ethtool -S`, with or without `--all-groups`, and the speed and state from plain `ethtool`.
namespace ringfault::evidence {
namespace {

class EthtoolStatistics final : public Format {
 public:
  explicit EthtoolStatistics(Scan& scan) : Format(scan, "ethtool -S") {}

  bool take(const Line& line) override {
    if (line.key == "nic_statistics") {
      scan_.end_snapshot();
    } else if (line.key == "link_detected") {
      put(known_meaning("link_up"), line.value);
    } else if (line.key == "lanes") {
      put(known_meaning("width"), line.value);
    } else {
      return is_of_a_queue(line) || put_counter(line.key, line.value);
    }
    return true;
  }

  bool take_json(const Json& json) override {
    if (!json["eth-mac"].is_object() && !json["eth-phy"].is_object()) return false;
    scan_.set_line_device(json["ifname"].text);
    for (const Json& group : json.items) {
      for (const Json& counter : group.items)
        put_counter(key_of(group.key + "-" + counter.key), counter.text);
    }
    scan_.end_snapshot();
    return true;
  }

 private:
  // Broadcom's "[3]: rx_discards: 0".
  static bool is_of_a_queue(const Line& line) {
    const std::size_t open = line.prefix.rfind('[');
    return line.prefix.ends_with("]:") && open != std::string_view::npos &&
           index_of(line.prefix.substr(open + 1, line.prefix.size() - open - 3), 4096);
  }
};

}  // namespace

MakeFormat kEthtoolStatistics = make_format<EthtoolStatistics>;

}  // namespace ringfault::evidence
