#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ringfault::watch {

// A network interface, a port of an RDMA device, or the two that are one port.
struct LocalPort {
  // The interface's, if it has one.
  std::string name() const;
  bool is_called(const std::string& word) const;

  std::string interface, rdma_device, rdma_port;
};

// Those with hardware behind them, and the interfaces in `wanted`. If that names any, only they.
std::vector<LocalPort> local_ports(const std::filesystem::path& sysfs,
                                   const std::vector<std::string>& wanted);

// The port's files, as lines of "path:value".
std::string sysfs_lines(const std::filesystem::path& sysfs, const LocalPort& port);

}  // namespace ringfault::watch
