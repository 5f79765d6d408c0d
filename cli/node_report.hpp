#pragma once

#include <vector>

#include "ringfault/cli/commands.hpp"
#include "ringfault/recover/nodes/outcome.hpp"

namespace ringfault::cli {

// Each with the commands that it ran, or would run.
void print_node_outcomes(const std::vector<nodes::Outcome>& outcomes);

// The worst among them.
ExitStatus exit_status_of(const std::vector<nodes::Outcome>& outcomes);

void print_incident(const nodes::Json& incident);

}  // namespace ringfault::cli
