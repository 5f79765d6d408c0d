#include "ringfault/testing/suite/job_operations.hpp"

#include "ringfault/core/host.hpp"
#include "ringfault/core/json_number.hpp"

namespace ringfault {

Operations operations_of(const RunConfig& config, JobProcess& job, cluster::Mode mode,
                         Operations::Warn warn) {
  std::vector<PeerInfo> places = job.info().processes;
  if (places.empty()) {
    // With several GPUs in one process, a rank is not tied to one of them.
    const std::vector<std::string> pieces = job.machine().backend.hardware();
    places.push_back({{}, host_name(), pieces.size() == 1 ? pieces.front() : "", node_name()});
  }
  return {config, places, mode, injects_faults(config, job), std::move(warn)};
}

std::string with_node_actions(const std::string& json,
                              const std::vector<cluster::Outcome>& outcomes) {
  cluster::Json whole = cluster::Json::parse(json);
  whole["node_actions"] = cluster::Json::array();
  for (const cluster::Outcome& outcome : outcomes)
    whole["node_actions"].push_back(outcome.to_json());
  return dumped(whole);
}

}  // namespace ringfault
