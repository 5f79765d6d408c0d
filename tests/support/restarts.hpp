#pragma once

#include <nlohmann/json_fwd.hpp>

#include "support/launch.hpp"

namespace ringfault::test {

// Words for a tiny run with two bad GPUs and checks that have a memory. It keeps its checkpoints
// and results in `scratch`.
std::vector<std::string> eventful_run(const Scratch& scratch);

// Runs it once for every `stride`th change to a file, breaks it there, and resumes it. `variable`
// is KILL_AT or FULL_AT; `launcher` is given shell text for the leading process. Returns at how
// many different checkpoints the runs went on.
int expect_unbroken_results(const char* variable, int stride, int points,
                            std::string (*launcher)(const Scratch&, const std::string& leader));

}  // namespace ringfault::test
