// What a run has to do with the cluster around it, whether it runs alone or in a suite.
#pragma once

#include "ringfault/run/job_process.hpp"
#include "ringfault/run/operations/operations.hpp"

namespace ringfault {

// Whether the scenario or the NCCL plug-in injects faults, so that the job's alarms are drills.
inline bool injects_faults(const RunConfig& config, JobProcess& job) {
  return !config.faults.empty() || job.has_nccl_faults();
}

Operations operations_of(const RunConfig& config, JobProcess& job, cluster::Mode mode,
                         Operations::Warn warn);

// The run's JSON with `node_actions`.
std::string with_node_actions(const std::string& json,
                              const std::vector<cluster::Outcome>& outcomes);

}  // namespace ringfault
