#pragma once

#include "ringfault/run/run_config.hpp"

namespace ringfault::cli {

// The end of the timeline: what each fault did, the damage, and whether [expect] was met.
void print_verdict(const RunConfig& config, const RunResult& result);

// "loss_drop 0 (control 1.9)".
std::string describe_symptom(const Symptom& symptom);
// A sentence for each fault that never fired or changed nothing.
std::vector<std::string> idle_faults(const RunConfig& config, const RunResult& result);
std::vector<std::string> unmet_expectations(const RunResult& result);

}  // namespace ringfault::cli
