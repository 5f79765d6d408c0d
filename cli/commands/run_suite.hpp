// The forms of `run` that test, and write no results: a suite, and a scenario with [doctor].
#pragma once

#include "ringfault/cli/arguments.hpp"
#include "ringfault/core/exit_status.hpp"

namespace ringfault::cli {

// Whether `run` was given several files, a folder or --junit.
bool is_suite(const Arguments& arguments);

// Runs them in turn, and prints a line for each.
ExitStatus run_suite(const Arguments& arguments);

// For a scenario with [doctor] that is the only operand.
ExitStatus run_lone_link_case(Document& scenario, const Arguments& arguments);

}  // namespace ringfault::cli
