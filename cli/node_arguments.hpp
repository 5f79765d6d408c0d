#pragma once

#include "ringfault/cli/arguments.hpp"
#include "ringfault/recover/nodes/fleet.hpp"

// The flags that the `node` commands share.
namespace ringfault::cli {

void add_node_flags(Arguments& arguments, nodes::Action action);

nodes::Fleet fleet_of(const Arguments& arguments, nodes::Action action);

// One for each operand, which is a node's name or a GPU's UUID.
std::vector<nodes::Target> targets_of(const Arguments& arguments, const nodes::Settings& settings);

Duration duration_of(const Arguments& arguments, const char* option, Duration fallback);

}  // namespace ringfault::cli
