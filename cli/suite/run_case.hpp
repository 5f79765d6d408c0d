#pragma once

#include "ringfault/cli/arguments.hpp"
#include "ringfault/testing/suite/case_result.hpp"

namespace ringfault::cli {

// Prints only notes. A scenario that is wrong or cannot run is a result like any other.
CaseResult run_case(const std::string& path, const Arguments& arguments);

}  // namespace ringfault::cli
