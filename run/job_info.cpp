#include "ringfault/run/job_info.hpp"

#include <fmt/core.h>

namespace ringfault {

std::optional<std::string> doubt_about(std::span<const PeerInfo> processes) {
  for (std::size_t i = 1; i < processes.size(); ++i) {
    const PeerInfo& first = processes[i - processes[i].gpu.local_index];
    if (processes[i].host == first.host) continue;
    return fmt::format(
        "node {} has processes on both {} and {}, so blame for it names no one machine; fill each "
        "host before the next (mpirun --map-by slot, srun --distribution=block)",
        first.gpu.node, first.host, processes[i].host);
  }
  return std::nullopt;
}

}  // namespace ringfault
