#include "ringfault/net/process_group.hpp"

#include <cstdlib>

#include "ringfault/core/plugin.hpp"

namespace ringfault {

std::unique_ptr<ProcessGroup> join_launched_job(Duration deadline) {
  // mpirun's own count comes first, because under Slurm it starts its daemons with srun.
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* size = std::getenv(variable);
    if (size == nullptr) continue;
    if (std::strtol(size, nullptr, 10) <= 1) break;
    const auto join = plugin_function<ProcessGroup*(double)>("mpi", "ringfault_join_job");
    return std::unique_ptr<ProcessGroup>(join(deadline.count()));
  }
  return nullptr;
}

}  // namespace ringfault
