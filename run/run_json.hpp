#pragma once

#include <string>

#include "ringfault/run/run_plan.hpp"

namespace ringfault {

// The object that `ringfault run --json` prints.
std::string to_json(const RunPlan& plan, const RunResult& result);

}  // namespace ringfault
