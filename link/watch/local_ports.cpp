#include "ringfault/link/watch/local_ports.hpp"

#include <algorithm>
#include <fstream>

#include "ringfault/link/readers/error_words.hpp"
#include "ringfault/link/readers/names.hpp"
#include "ringfault/link/readers/places.hpp"

namespace ringfault::watch {
namespace {

namespace fs = std::filesystem;

// Devices come and go, so nothing here is an error.
std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    names.push_back(entry->path().filename());
  std::ranges::sort(names);
  return names;
}

std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// RoCE names it. For InfiniBand it is the interface with that port's number on the same PCI device.
std::string interface_of(const fs::path& device, const std::string& port) {
  if (std::string named = first_line(device / "ports" / port / "gid_attrs/ndevs/0"); !named.empty())
    return named;
  for (const std::string& interface : names_in(device / "device/net")) {
    const int number =
        std::atoi(first_line(device / "device/net" / interface / "dev_port").c_str());
    if (std::to_string(number + 1) == port) return interface;
  }
  return {};
}

}  // namespace

std::string LocalPort::name() const {
  return interface.empty() ? readers::device_with_port(rdma_device, rdma_port) : interface;
}

bool LocalPort::is_called(const std::string& word) const {
  return !word.empty() && (word == name() || word == rdma_device);
}

std::vector<LocalPort> local_ports(const fs::path& sysfs, const std::vector<std::string>& wanted) {
  std::vector<LocalPort> ports;
  for (const std::string& interface : names_in(sysfs / "class/net")) {
    std::error_code unknown;
    const bool counts = exists(sysfs / "class/net" / interface / "device", unknown) ||
                        std::ranges::count(wanted, interface) > 0;
    // ethtool would take it for a flag.
    if (counts && !interface.starts_with('-')) ports.push_back({interface});
  }
  for (const std::string& device : names_in(sysfs / "class/infiniband")) {
    const fs::path folder = sysfs / "class/infiniband" / device;
    for (const std::string& number : names_in(folder / "ports")) {
      const std::string interface = interface_of(folder, number);
      const auto same = std::ranges::find_if(ports, [&](const LocalPort& port) {
        return port.interface == interface && port.rdma_device.empty();
      });
      LocalPort& port = same == ports.end() ? ports.emplace_back() : *same;
      port.rdma_device = device;
      port.rdma_port = number;
    }
  }
  std::erase_if(ports, [&](const LocalPort& port) {
    return !wanted.empty() && std::ranges::none_of(wanted, [&](const std::string& word) {
      return port.is_called(word);
    });
  });
  return ports;
}

std::string sysfs_lines(const fs::path& sysfs, const LocalPort& port) {
  std::string lines;
  const auto add = [&](const fs::path& file) {
    if (const std::string value = first_line(sysfs / file); !value.empty())
      lines += file.string() + ":" + value + "\n";
  };
  // Each of an RDMA device's counters costs a call to its firmware.
  const auto add_known = [&](const fs::path& folder) {
    for (const std::string& name : names_in(sysfs / folder)) {
      if (readers::metric_of(name) || readers::may_count_link_faults(name)) add(folder / name);
    }
  };
  if (!port.interface.empty()) {
    const fs::path folder = fs::path("class/net") / port.interface;
    add_known(folder / "statistics");
    add(folder / "carrier_down_count");
    add(folder / "speed");
    // IP over InfiniBand may be off on a port that is up.
    if (port.rdma_device.empty()) add(folder / "operstate");
  }
  if (!port.rdma_device.empty()) {
    const fs::path folder =
        fs::path("class/infiniband") / port.rdma_device / "ports" / port.rdma_port;
    add_known(folder / "counters");
    add_known(folder / "hw_counters");
    add(folder / "rate");
    add(folder / "state");
  }
  return lines;
}

}  // namespace ringfault::watch
