#include "ringfault/cli/run_operations.hpp"

#include "ringfault/core/host.hpp"
#include "ringfault/core/json_number.hpp"

namespace ringfault::cli {
namespace {

cluster::Mode mode_of(const Arguments& arguments, const RunConfig& config, bool injected) {
  if (!arguments.has("execute") && !arguments.has("drill")) return cluster::Mode::dry_run;
  if (!config.operations.nodes) {
    arguments.fail("to act on nodes, the scenario needs a [nodes] table with their scheduler");
  }
  if (injected && !arguments.has("drill")) {
    arguments.fail(
        std::string(config.faults.empty() ? "RINGFAULT_FAULTS" : "the scenario") +
        " injects faults, so --execute would take out a healthy node; pass --drill if that is the "
        "idea");
  }
  return cluster::Mode::execute;
}

}  // namespace

void add_operations_flags(Arguments& arguments) {
  arguments.add_switch("execute", "really take blamed nodes out, as [nodes] says");
  arguments.add_switch("drill", "the same, though the job's faults are injected");
}

Operations operations_of(const Arguments& arguments, const RunConfig& config, JobProcess& job) {
  std::vector<PeerInfo> places = job.info().processes;
  if (places.empty()) {
    // With several GPUs in one process, a rank is not tied to one of them.
    const std::vector<std::string> pieces = job.machine().backend.hardware();
    places.push_back({{}, host_name(), pieces.size() == 1 ? pieces.front() : "", node_name()});
  }
  const bool injected = !config.faults.empty() || job.has_nccl_faults();
  return {config, places, mode_of(arguments, config, injected), injected,
          [](const std::string& text) { print_notes({text}); }};
}

std::vector<cluster::Outcome> finish_operations(const Arguments& arguments,
                                                Operations& operations) {
  std::vector<cluster::Needed> results;
  for (const char* option : {"out", "save-weights"}) {
    if (const auto path = arguments.text(option)) results.push_back({"the result", *path});
  }
  return operations.finish(results);
}

std::string with_node_actions(const std::string& json,
                              const std::vector<cluster::Outcome>& outcomes) {
  cluster::Json whole = cluster::Json::parse(json);
  whole["node_actions"] = cluster::Json::array();
  for (const cluster::Outcome& outcome : outcomes)
    whole["node_actions"].push_back(outcome.to_json());
  return dumped(whole);
}

}  // namespace ringfault::cli
