#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

#include "support/program.hpp"
#include "support/scratch.hpp"

namespace ringfault::test {

// Shell text that starts `processes` copies of what follows it, on loopback, with the variables
// that torchrun sets. Like srun it waits for all, and ends with the highest status. `each` is shell
// text that runs first in every process.
std::string plain_launcher(const Scratch& scratch, int processes, const std::string& each = "");

// Shell text for `each`: that process signals itself once the file exists.
std::string signal_when(const std::string& rank_variable, int rank, const std::string& file,
                        const char* signal);

// A successful run's JSON, without what tells where and how fast it ran.
nlohmann::json portable_part(const Outcome& outcome);

}  // namespace ringfault::test
