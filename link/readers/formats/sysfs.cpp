#include <algorithm>

#include "ringfault/core/text.hpp"
#include "ringfault/link/readers/error_words.hpp"
#include "ringfault/link/readers/formats/format.hpp"

// Files under /sys/class/infiniband and /sys/class/net, as grep, head or cat shows them.
namespace ringfault::readers {
namespace {

struct SysfsPath {
  // Takes the first such path off the text. `front` gets what came before it.
  static std::optional<SysfsPath> take(std::string_view& text, std::string_view& front) {
    std::size_t mark = std::string_view::npos;
    for (const std::string_view folder : {"counters/", "/statistics/", "/ports/", "/net/"}) {
      if (mark == std::string_view::npos) mark = text.find(folder);
    }
    if (mark == std::string_view::npos) return std::nullopt;
    const std::size_t end = std::min(text.size(), text.find_first_of(": \t=", mark));
    const std::size_t begin = text.find_last_of(": \t", mark) + 1;
    const Words parts = parts_of(text.substr(begin, end - begin), "/");
    SysfsPath path{.name = std::string(parts.back())};
    for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
      if (parts[i] == "ports" && i > 0) path.device = device_with_port(parts[i - 1], parts[i + 1]);
      path.is_counter |= parts[i].ends_with("counters") || parts[i] == "statistics";
      if (parts[i] == "net") path.device = parts[i + 1];
      if (parts[i + 1] == "statistics") path.device = parts[i];
    }
    if (path.device.find_first_of("*$") != std::string::npos) path.device.clear();
    // The path of a PCI device has colons of its own.
    front = text.substr(0, std::min(begin, text.find("/sys/")));
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(": \t=", end)));
    return path;
  }

  std::string device, name;
  // The file is in a folder of counters. The other files are settings, such as the MTU.
  bool is_counter = false;
};

class Sysfs final : public Format {
 public:
  explicit Sysfs(Scan& scan) : Format(scan, "sysfs") {}

  bool take(const Line& line) override {
    std::string_view value = line.text, front;
    const std::optional<SysfsPath> path = SysfsPath::take(value, front);
    if (path && (value.empty() || front.starts_with("==>"))) {
      announced_ = path;
    } else if (path) {
      scan_.surroundings.set_line(front, line.stamp);
      put_file(*path, value);
    } else if (const auto announced = std::exchange(announced_, std::nullopt);
               announced && (is_digit(line.whole.front()) || announced->name == "operstate")) {
      scan_.surroundings.set_line("", std::nullopt);
      put_file(*announced, trimmed(line.whole));
    } else {
      return false;
    }
    return true;
  }

  // After `cat FILE` comes its value, and after `cd FOLDER` come names without a path.
  void see_command(const Line& line) override {
    std::string_view rest = line.text, front;
    announced_ = SysfsPath::take(rest, front);
    if (announced_ && !announced_->device.empty())
      scan_.surroundings.set_device(announced_->device);
  }

 private:
  void put_file(const SysfsPath& path, std::string_view value) {
    scan_.surroundings.set_line_device(path.device);
    if (is_one_of(path.name, "state operstate")) put(known_metric("state"), value);
    if (path.name == "rate") put(known_metric("speed"), value);
    if (path.name == "speed") put(known_metric("speed_mbps"), value);
    if (path.name == "rate" && has(value, "(1X SDR")) warn_of_one_lane();
    if (!put_counter(path.name, value) && (path.is_counter || seems_to_count_errors(path.name)))
      scan_.snapshot.put_unknown(path.name, value);
  }

  std::optional<SysfsPath> announced_;
};

}  // namespace

MakeFormat kSysfs = make_format<Sysfs>;

}  // namespace ringfault::readers
