#include "ringfault/cluster/storage.hpp"

#include <fmt/core.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "ringfault/core/host.hpp"
#include "ringfault/core/text.hpp"

namespace ringfault::cluster {
namespace {

// What statfs calls them.
constexpr std::array<std::uint32_t, 9> kNetworkFileSystems{
    0x00006969,  // NFS, and so EFS and FSx for OpenZFS
    0x0BD00BD0,  // Lustre
    0x47504653,  // GPFS
    0x19830326,  // BeeGFS
    0x00C36400,  // Ceph
    0xAAD7AAEA,  // PanFS
    0x18031977,  // WEKA
    0xFF534D42,  // CIFS
    0xFE534D42,  // SMB 2
};

bool is_same_host(std::string_view one, std::string_view other) {
  return lowercase(split(one, '.')[0]) == lowercase(split(other, '.')[0]);
}

}  // namespace

bool is_on_shared_storage(const std::filesystem::path& path) {
  struct statfs status {};
  // A file that is yet to be made will lie where its folder does.
  std::filesystem::path part = std::filesystem::absolute(path);
  for (; statfs(part.c_str(), &status) != 0; part = part.parent_path()) {
    if (!part.has_relative_path()) return false;
  }
  return std::ranges::count(kNetworkFileSystems, static_cast<std::uint32_t>(status.f_type)) > 0;
}

std::string risk_to(const Needed& needed, const NodeState& node) {
  if (is_on_shared_storage(needed.path)) return "";
  const std::string here = node_name();
  if (here.empty()) {
    return fmt::format(
        "{} {} lies on the local storage of this pod's node, which may be that one; set "
        "RINGFAULT_NODE_NAME",
        needed.what, needed.path.string());
  }
  const auto is_here = [&](const std::string& name) {
    return is_same_host(name, here) || is_same_host(name, host_name());
  };
  if (!is_here(node.name) && std::ranges::none_of(node.host_names, is_here)) return "";
  return fmt::format("{} {} lies only on its local storage, which replacing it destroys",
                     needed.what, needed.path.string());
}

}  // namespace ringfault::cluster
