#pragma once

#include <filesystem>

#include "ringfault/link/readers/input/calendar.hpp"

// Which port a piece of output is about.
namespace ringfault::readers {

// "eth0", "mlx5_3", "Ethernet48", "0000:3b:00.0" and their like.
bool is_device(std::string_view word);
// "Ethernet48", "et-0/0/1", "swp3" and their like.
bool is_ethernet_switch_port(std::string_view device);
// Whether a switch's port of this name is for managing the switch, as "Ma1", "mgmt0" or "eth0" is.
bool is_management_name(std::string_view device);
// A switch has both "Et5/1" or "Eth5/1" and "Ethernet5/1" for one port. This returns the last.
std::string unabbreviated(std::string_view device);
// An RDMA device's first port has the device's name: "mlx5_0", but "mlx5_0/2".
std::string device_with_port(std::string_view device, std::string_view number);

// From "node3:9100" or "http://node3:9100/metrics". Empty for the machine itself.
std::string host_in_address(std::string_view address);

struct PortName {
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 sees a 0 in the comparison.
  auto operator<=>(const PortName&) const = default;

  // From "host:device" or "device".
  static PortName of(std::string_view text);
  std::string whole() const { return host.empty() ? device : host + ":" + device; }

  std::string host, device;
};

// Words in a path that tell one snapshot from a later one.
inline constexpr std::string_view kEarlyWords =
    "before old older first start begin initial earlier pre prev previous";
inline constexpr std::string_view kLateWords =
    "after new newer second end final last latest later post now";

// A shell lists "after" before "before", and 10 before 9.
std::vector<std::filesystem::path> in_order_of_time(
    const std::vector<std::filesystem::path>& files);

// What a file's path says of what is in it, as in "node3-eth0-2026-03-01T1400.txt".
struct FileHints {
  static FileHints of(const std::filesystem::path& path, Calendar& calendar);

  // Where the name has a device, what comes before it is the host.
  PortName port;
  // The name without what tells snapshots apart. It stands in for a port's.
  std::string stem;
  // The same without the tool's name either: files in which these agree are of one machine.
  std::string folder, machine;
  std::optional<Calendar::Found> time;
};

}  // namespace ringfault::readers
