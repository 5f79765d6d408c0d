#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/formats/format.hpp"

// `ethtool -m`, for SFP, QSFP and CMIS modules.
namespace ringfault::readers {
namespace {

class EthtoolModule final : public Format {
 public:
  explicit EthtoolModule(Scan& scan) : Format(scan, "ethtool -m") {}

  bool has_layout_of(const Line& line) const override { return is_pair(line); }

  bool take(const Line& line) override {
    if (!take_pair(line.key, line.value, has(line.text, "\""))) return false;
    is_retyped_ = !is_aligned(line);
    return true;
  }

  bool take_json(const Json& json) override {
    if (json["identifier_description"].text.empty()) return false;
    scan_.snapshot.end();
    scan_.surroundings.set_line_device(json["ifname"].text);
    for (const Json& item : json.items) {
      const std::string key = key_of(item.key);
      if (!item.is_object()) {
        take_member(key, item);
        continue;
      }
      for (const Json& part : item.items)
        take_member(part.key.starts_with("value") ? key : key + "_" + part.key, part);
    }
    scan_.snapshot.end();
    return true;
  }

 private:
  void take_member(const std::string& key, const Json& member) {
    take_pair(key, member.is_scalar() ? member.text : "[" + member.joined() + "]", true);
  }

  bool take_pair(std::string_view key, std::string_view value, bool from_json) {
    if (take_identity(key, value, from_json)) return true;
    auto meaning = metric_of(key);
    if (!meaning || meaning->subject.quantity < Quantity::rx_los || value == "{") return false;
    // A sampling temperature, or a GPU's, is no module's.
    if (!has(meaning->name, "_")) return false;
    if (from_json && meaning->is_power()) meaning->milliwatts = true;
    if (value.starts_with('[')) {
      put_lanes(*meaning, parts_of(value, "[], "));
    } else {
      put(*meaning, value);
    }
    return true;
  }

  bool take_identity(std::string_view key, std::string_view value, bool from_json) {
    const std::size_t open = value.find('(');
    if (key == (from_json ? "identifier_description" : "identifier")) {
      const bool coded =
          value.starts_with("0x") && open != std::string_view::npos && value.ends_with(')');
      scan_.snapshot.put_text("form",
                              coded ? value.substr(open + 1, value.size() - open - 2) : value);
    } else if (is_one_of(key, "vendor_name vendor_pn vendor_sn")) {
      scan_.snapshot.put_text(key == "vendor_name" ? "vendor"
                              : key == "vendor_pn" ? "part"
                                                   : "serial",
                              value);
    } else if (is_one_of(key,
                         "connector connector_description transmitter_technology "
                         "transmitter_technology_description")) {
      const std::string words = lowercase(value);
      const bool copper = has(words, "copper") || has(words, "rj45");
      if (copper || has(words, " nm ") || has(words, "optic") || has(words, "(lc)"))
        put(known_metric("module_optical"), copper ? "0" : "1");
    } else {
      return false;
    }
    return true;
  }
};

}  // namespace

MakeFormat kEthtoolModule = make_format<EthtoolModule>;

}  // namespace ringfault::readers
