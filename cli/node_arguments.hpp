#pragma once

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cluster/fleet.hpp"

// The flags that the `node` commands share.
namespace ringfault::cli {

void add_node_flags(Arguments& arguments, cluster::Action action);

cluster::Fleet fleet_of(const Arguments& arguments, cluster::Action action);

// One for each operand, which is a node's name or a GPU's UUID.
std::vector<cluster::Target> targets_of(const Arguments& arguments,
                                        const cluster::Settings& settings);

}  // namespace ringfault::cli
