#pragma once

#include <vector>

#include "ringfault/cli/commands.hpp"
#include "ringfault/cluster/outcome.hpp"

namespace ringfault::cli {

// Each with the commands that it ran, or would run.
void print_node_outcomes(const std::vector<cluster::Outcome>& outcomes);

// The worst among them.
ExitStatus exit_status_of(const std::vector<cluster::Outcome>& outcomes);

void print_incident(const cluster::Json& incident);

}  // namespace ringfault::cli
