#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ringfault/core/ids.hpp"

namespace ringfault {

struct PeerInfo {
  Gpu gpu;
  std::string host;
  // With the GPU's UUID, if it is one.
  std::string hardware;
  // See node_name().
  std::string node_name;
};

struct NcclInUse {
  std::string version, library;
  // Its own all-reduce, and not the ring over its sends and receives.
  bool native = false;
  // As its log names them; nothing if the user has that log.
  std::optional<std::vector<std::string>> transports;
};

// Where a run took place.
struct JobInfo {
  std::string transport = "threads";
  // Empty for a run in one process.
  std::vector<PeerInfo> processes;
  std::optional<NcclInUse> nccl;
  std::vector<std::string> notes;
};

// A warning if a node's processes lie on several hosts.
std::optional<std::string> doubt_about(std::span<const PeerInfo> processes);

}  // namespace ringfault
