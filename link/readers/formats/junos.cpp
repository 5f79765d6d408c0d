#include "ringfault/link/readers/formats/format.hpp"

// Junos's `show interfaces diagnostics optics`. Its labels are much like those of `ethtool -m`, but
// a lane's lines stand under a heading.
namespace ringfault::readers {
namespace {

class Junos final : public Format {
 public:
  explicit Junos(Scan& scan) : Format(scan, "Junos optics") {}

  bool has_layout_of(const Line& line) const override { return is_aligned(line); }

  bool take(const Line& line) override {
    if (std::string_view name = line.text;
        take_prefix(name, "Physical interface: ") && !has(name, " ")) {
      scan_.snapshot.end();
      device_ = name;
      lane_ = -1;
      return true;
    }
    if (device_.empty()) return false;
    if (const Words words = parts_of(line.text); words.size() == 2 && words[0] == "Lane") {
      lane_ = static_cast<int>(index_of(words[1], kMostLanes - 1).value_or(-1));
      return lane_ >= 0;
    }
    std::string key = line.key;
    if (std::string_view rest = line.key; take_prefix(rest, "laser_receiver_power"))
      key = "laser_rx_power" + std::string(rest);
    if (key == "rx_loss_of_signal_alarm") key = "rx_los";
    const auto meaning = metric_of(key);
    if (!meaning || meaning->subject.quantity < Quantity::rx_los) return false;
    scan_.surroundings.set_line({}, line.stamp, device_);
    put(meaning->has_lanes() ? meaning->of_lane(lane_) : *meaning, line.value);
    return true;
  }

  void leave() override { device_.clear(); }

 private:
  std::string device_;
  int lane_ = -1;
};

}  // namespace

MakeFormat kJunos = make_format<Junos>;

}  // namespace ringfault::readers
