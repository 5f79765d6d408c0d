#pragma once

#include "ringfault/cli/arguments.hpp"
#include "ringfault/cli/commands.hpp"

namespace ringfault::cli {

// Whether `run` was given several files, a folder or --junit.
bool is_suite(const Arguments& arguments);

// Runs them in turn, and prints a line for each.
ExitStatus run_suite(const Arguments& arguments);

}  // namespace ringfault::cli
