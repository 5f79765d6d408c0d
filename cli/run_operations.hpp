#pragma once

#include "ringfault/cli/arguments.hpp"
#include "ringfault/run/job_process.hpp"
#include "ringfault/run/operations/operations.hpp"

// What `run` has to do with the cluster around it.
namespace ringfault::cli {

void add_operations_flags(Arguments& arguments);

// Throws InputError if the flags do not fit the job.
Operations operations_of(const Arguments& arguments, const RunConfig& config, JobProcess& job);

std::vector<cluster::Outcome> finish_operations(const Arguments& arguments, Operations& operations);

// The run's JSON with `node_actions`.
std::string with_node_actions(const std::string& json,
                              const std::vector<cluster::Outcome>& outcomes);

}  // namespace ringfault::cli
