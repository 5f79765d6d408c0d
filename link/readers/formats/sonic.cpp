#include <fmt/core.h>

#include <algorithm>

#include "ringfault/link/readers/formats/format.hpp"

// SONiC's `show interfaces counters`, with fec-stats or fec-histogram, and `portstat`.
namespace ringfault::readers {
namespace {

// A remark or a unit is part of the cell before it, as in "7.81e-10 (89%)" and "3.20 MB/s".
Words sonic_cells(std::string_view text) {
  Words cells = parts_of(text);
  std::erase_if(
      cells, [](std::string_view word) { return word.starts_with('(') || word.ends_with("B/s"); });
  return cells;
}

class Sonic final : public Format {
 public:
  explicit Sonic(Scan& scan) : Format(scan, "SONiC") {}

  bool take(const Line& line) override {
    if (has(line.text, "Symbol Errors Per Codeword ") && line.text.ends_with(" Codewords") &&
        line.text.find_first_of(",;|") == std::string_view::npos)
      return true;
    if (!has(line.text, "IFACE") && !has(line.text, "Eth") && !has(line.text, "BIN") &&
        columns_.empty())
      return false;
    Words cells = sonic_cells(line.text);
    if (cells.size() > 2 && cells.front().ends_with(':')) cells.erase(cells.begin());
    if (cells.size() < 2) return false;
    std::string_view first = cells.front();
    if (first.ends_with(':')) first.remove_suffix(1);
    first.remove_prefix(first.rfind(':') + 1);
    const std::string_view front = line.text.substr(0, first.data() - line.text.data());
    cells.erase(cells.begin());
    if (first == "IFACE") {
      scan_.snapshot.end();
      columns_.clear();
      for (const std::string_view cell : cells) columns_.push_back(key_of(cell));
      return true;
    }
    if (const auto bin = first.starts_with("BIN") && cells.size() == 1 ? metric_of(key_of(first))
                                                                       : std::nullopt) {
      scan_.surroundings.set_line(front, line.stamp);
      put(*bin, cells.front());
      return true;
    }
    const bool is_port =
        is_device(first) || first.starts_with("etp") || first.starts_with("PortChannel");
    if (!is_port || !(is_state(cells.front()) || number_of(cells.front()))) return false;
    scan_.surroundings.set_line(front, line.stamp, std::string(first));
    if (columns_.empty()) return take_without_header(cells);
    if (cells.size() == columns_.size()) return take_row(columns_, cells);
    scan_.pass_over(fmt::format("the row has {} cells, and its header {}", cells.size() + 1,
                                columns_.size() + 1));
    return true;
  }

  // `portstat -j`.
  bool take_json(const Json& json) override {
    bool taken = false;
    for (const Json& port : json.items) {
      if (!is_device(port.key) || !port.is_object()) continue;
      std::vector<std::string> keys;
      keys.reserve(port.items.size());
      for (const Json& cell : port.items) keys.push_back(key_of(cell.key));
      scan_.surroundings.set_line_device(port.key);
      taken = take_row(keys, port.texts());
    }
    return taken;
  }

  void leave() override { columns_.clear(); }

 private:
  static bool is_state(std::string_view cell) { return is_one_of(cell, "U D X N/A"); }

  bool take_row(const std::vector<std::string>& keys, const Words& cells) {
    for (std::size_t i = 0; i < keys.size(); ++i) {
      // On a host, RX_DRP would mean that the host does not keep up.
      const std::string key = scan_.names().has(keys[i]) ? keys[i]
                              : keys[i] == "rx_drp"      ? "ingress_discards"
                              : keys[i] == "rx_err"      ? "switch:rx_err"
                                                         : keys[i];
      if (const auto meaning = scan_.names().metric_of(key)) {
        put(*meaning, cells[i]);
      } else {
        scan_.snapshot.put_unknown(keys[i], cells[i]);
      }
    }
    scan_.snapshot.end();
    return true;
  }

  // What `grep Ethernet48` leaves. Only the first columns are the same in all releases.
  bool take_without_header(const Words& cells) {
    const auto is_count = [](std::string_view cell) {
      return index_of(cell, 1e19) && !has(cell, "e");
    };
    const auto counts =
        std::find_if_not(cells.begin() + 1, cells.end(), is_count) - cells.begin() - 1;
    std::vector<std::string> keys;
    if (is_state(cells.front()) && counts == 3 &&
        (cells.size() == 4 || has(cells[4], "e") || cells[4] == "N/A")) {
      keys = {"state", "fec_corr", "fec_uncorr", "fec_symbol_err", "fec_pre_ber", "fec_post_ber"};
      keys.resize(std::min(keys.size(), cells.size()));
    } else if (is_count(cells.front()) && counts == 15 && cells.size() == 16) {
      for (int bin = 0; bin < 16; ++bin) keys.push_back(fmt::format("bin{}", bin));
    } else {
      if (is_state(cells.front()))
        scan_.pass_over("a port's row has no header; keep the line with IFACE");
      return is_state(cells.front());
    }
    if (!std::exchange(told_, true))
      scan_.notes.push_back(scan_.file + ": rows without a header are read as SONiC's FEC tables");
    return take_row(keys, cells);
  }

  std::vector<std::string> columns_;
  bool told_ = false;
};

}  // namespace

MakeFormat kSonic = make_format<Sonic>;

}  // namespace ringfault::readers
