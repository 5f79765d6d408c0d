#pragma once

#include "ringfault/run/run_config.hpp"

namespace ringfault::cli {

// The end of the timeline: what each fault did, the damage, and whether [expect] was met.
void print_verdict(const RunConfig& config, const RunResult& result);

}  // namespace ringfault::cli
