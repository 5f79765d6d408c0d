// What came of a run's faults and expectations, in words. `run` and a suite's lines share these.
#pragma once

#include "ringfault/run/run_config.hpp"

namespace ringfault {

// The faults that come from the same entry of [[faults]] or [[links]] as this fault.
std::span<const Fault> entry_of(const std::vector<Fault>& faults, int fault);

// Calls `tell` once for each entry, with the sum of the tallies of the entry's ranks.
void for_each_entry(const RunConfig& config, const RunResult& result,
                    FunctionRef<void(const Fault&, int ranks, const FaultTally&)> tell);

// "fired 3 times and changed 3 values".
std::string account_of(const Fault& fault, const FaultTally& tally, const RunResult& result);

// "loss_drop 0 (control 1.9)".
std::string describe_symptom(const Symptom& symptom);
// A sentence for each fault that never fired or changed nothing.
std::vector<std::string> idle_faults(const RunConfig& config, const RunResult& result);
std::vector<std::string> unmet_expectations(const RunResult& result);

}  // namespace ringfault
