#pragma once

#include <filesystem>
#include <string>

#include "ringfault/cluster/scheduler.hpp"

namespace ringfault::cluster {

// Files, as this process sees them, that must outlive a replacement.
struct Needed {
  // "the checkpoint folder"
  std::string what;
  std::filesystem::path path;
};

// Whether it lies on a file system that is known to be a network's. FUSE could be either.
bool is_on_shared_storage(const std::filesystem::path& path);

// How replacing `node`, which destroys its disks, could lose the files. Empty if it cannot.
std::string risk_to(const Needed& needed, const NodeState& node);

}  // namespace ringfault::cluster
